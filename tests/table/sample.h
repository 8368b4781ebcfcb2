#pragma once

// An entry of the table together with the arguments that its sample describes. docs/testing.md has the
// notation.

#include <kiln/table.h>

#include <string>
#include <vector>

#include "support/array.h"

namespace kiln::test {

/// One of a sample's tensors.
struct SampleTensor {
  std::string parameter;
  /// As the sample writes it: "float", "index4".
  std::string kind;
  Array array;
};

class Sample {
 public:
  explicit Sample(const table::Entry& entry);

  std::string_view name() const { return entry_->name(); }
  std::string_view signature() const { return entry_->signature; }
  bool has_form(table::Form form) const { return (entry_->forms & form) != 0; }
  /// Whether it has only a form that changes its first argument, as `fill_` and `__iand__` do.
  bool always_writes() const {
    return name().starts_with("__") ? name().starts_with("__i") : name().ends_with('_');
  }

  /// The tensors among the arguments, in order. Those of floats get `dtype`.
  std::vector<SampleTensor> tensors(std::int64_t n, DType dtype, std::uint64_t seed = 0) const;
  /// Runs the entry with these standing for `tensors(n, ...)`.
  table::Value call(std::int64_t n, const std::vector<Tensor>& tensors, bool in_place = false) const;

 private:
  /// A parameter's argument in the notation; empty where the default serves.
  std::string_view argument(const table::Parameter& parameter) const;

  const table::Entry* entry_;
  std::vector<table::Parameter> parameters_;
};

}  // namespace kiln::test
