#pragma once

// What a model's inputs must be. The graph is right only for inputs like those that it was traced with.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/expression.h"
#include "model/program.h"
#include "model/schema.h"

namespace kiln::model {

class InputCheck {
 public:
  struct Symbol {
    std::string name;
    std::optional<std::int64_t> least{};
    std::optional<std::int64_t> most{};
  };

  /// Once for each of the program's inputs, in order. A number has one "size", which is its value.
  void add_input(const std::vector<std::string>& path, const std::vector<SymbolicSize>& sizes);
  /// An argument that was a constant at export, which a guard may still name.
  void add_constant(const std::vector<std::string>& path, const Value& value);
  /// After the inputs.
  void add_ranges(const Json& range_constraints);
  void add_guard(const std::string& code);

  /// Throws an error that names the input and what was expected.
  void run(const Program& program, TensorList inputs, Device device) const;

  const std::vector<Symbol>& symbols() const { return symbols_; }
  /// Those that the symbols had at export.
  std::vector<std::int64_t> example_values() const;
  /// The shape of each input when the symbols have these values, allowed or not. That of a number is its
  /// value.
  std::vector<Dims> sizes_at(const Program& program, std::span<const std::int64_t> values) const;

 private:
  struct SizeRule {
    std::size_t input;
    int dim;
    Expression formula;
    std::vector<int> symbols;
    /// The size at export.
    std::int64_t example;
  };
  /// An argument of Python's `forward`: the program's input of that number, or a constant.
  struct Source {
    std::optional<std::size_t> input;
    Value constant;
  };
  /// What a guard reads of one.
  struct Reading {
    enum class Kind : std::uint8_t { value, size, stride, offset };
    std::size_t source;
    Kind kind;
    std::int64_t dim;
  };
  struct Guard {
    std::string code;
    Expression condition;
    std::vector<std::size_t> inputs;
  };
  class Run;

  std::optional<std::size_t> find_source(std::span<const std::string> path) const;
  std::optional<Reading> reading_of(std::span<const std::string> path) const;

  std::size_t input_count_ = 0;
  std::vector<Symbol> symbols_;
  std::map<std::string, int> symbol_numbers_;
  std::vector<SizeRule> rules_;
  std::vector<Source> sources_;
  /// By their paths, joined as a graph's names are, with underscores, and exactly.
  std::map<std::string, std::size_t> source_numbers_;
  std::vector<Reading> readings_;
  std::vector<Guard> guards_;
};

}  // namespace kiln::model
