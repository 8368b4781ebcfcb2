#pragma once

// Reading steps backwards as an expression. All values of a match have one shape, whatever views lay between
// the steps, so two of them are the same if their elements are.

#include "schedule/passes/patterns/search.h"

namespace kiln::schedule {

/// What a place holds when a step reads it.
struct Value {
  Place place;
  int at = no_step;
};

/// The loop that made a value, with its arguments at that value's positions. It may be none.
struct Maker {
  bool is(std::string_view name, std::string_view part = {}) const {
    return definition != nullptr && definition->name == name && definition->part == part;
  }

  int step = no_step;
  const launch::Definition* definition = nullptr;
  std::vector<Value> arguments{};
  DimMask reduced = 0;
  /// Which of the loop's outputs the value is.
  int output = 0;
};

/// A value times a number.
struct Scaled {
  Value value;
  double factor;
};

class Match {
 public:
  explicit Match(const Search& search) : plan_(search.plan), order_(search.order) {}

  /// The step itself, if it is one of kiln's own forward maps or reductions.
  Maker maker_at(int step) const;
  Maker maker_of(const Value& value);
  /// A number, or a tensor that was filled with one.
  std::optional<double> number_in(const Value& value);
  /// What the maker multiplies or divides by a number that is finite and not 0.
  std::optional<Scaled> scaled_by(const Maker& maker);
  /// The value before any copies and conversions that keep every number.
  Value uncopied(Value value);
  bool are_same(const Value& a, const Value& b);
  /// Whether the place still holds the value when that step runs.
  bool lasts_until(const Value& value, int step) const;

  /// Notes a step that the replacement makes needless.
  void take(int step) { taken_.push_back(step); }
  const std::vector<int>& taken() const { return taken_; }
  /// Why the taken steps and `last` cannot give way to others that read `inputs` at `last`; or empty.
  std::string_view obstacle(int last, std::span<const Value> inputs) const;

  /// The shape in which a maker could have been seen, where its operands do not fit the value's. Else empty.
  Dims finer_shape;

 private:
  const Plan& plan_;
  const Order& order_;
  std::vector<int> taken_;
};

/// Whether the maker copies between float dtypes that compute in the same one.
bool is_float_copy(const Maker& maker, DType result);
/// As a tensor of the dtype would hold it.
double rounded_to(DType dtype, double number);
/// With size 1 wherever it repeats an element.
Place without_repeats(Place place);

}  // namespace kiln::schedule
