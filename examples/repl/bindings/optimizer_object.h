#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "binding.h"
#include "kiln/optim.h"

namespace kiln::repl {

class OptimizerObject : public Subclass {
 public:
  /// Adds a group with the options of a constructor's call, and makes the optimizer if it is null.
  using AddGroup = void (*)(std::shared_ptr<optim::Optimizer>&, const std::vector<Tensor>&,
                            const Invocation&);

  OptimizerObject(SavedCall defaults, AddGroup add) : defaults_(std::move(defaults)), add_(add) {}

  std::string type_name() const override { return std::string(defaults_.name); }
  std::string base_name() const override { return "Optimizer"; }
  std::string class_name() const override { return "torch.optim." + type_name(); }
  std::string repr() const override;
  std::shared_ptr<const Object> rehearsal_copy(const std::function<Value(const Value&)>& copy) const override;

  optim::Optimizer& native() const { return *native_; }
  /// From a dict with "params", and any options that differ from the constructor's.
  void add_group(const Value& group) const;
  /// A group as a dict, and the constructor's options.
  Value group(std::size_t index) const;
  Value defaults() const;

 private:
  SavedCall defaults_;
  AddGroup add_;
  mutable std::shared_ptr<optim::Optimizer> native_;
  /// A list for each group.
  mutable std::vector<Value> parameters_;
};

inline optim::Optimizer& optimizer_argument(const Invocation& a, std::string_view name = "optimizer") {
  return object_argument<OptimizerObject>(a, name, "an optimizer").native();
}

}  // namespace kiln::repl
