#pragma once

// What RMS norm and layer norm share: both are `numerator / sqrt(variance + epsilon)`, and then perhaps a
// conversion, a weight and a bias.

#include "launch/rows.h"
#include "schedule/passes/patterns/match.h"

namespace kiln::schedule {

struct Quotient {
  Value numerator;
  Value variance;
  double epsilon = 0;
};

/// A value that is reduced over some dimensions.
struct Reduced {
  Value value;
  DimMask dims;
};

// Each takes the steps that it sees through, but for the one that it starts at.
std::optional<Quotient> quotient_at(Match& match, const Plan& plan, int step);
std::optional<Reduced> mean_in(Match& match, const Value& value);
std::optional<Value> squared_in(Match& match, const Value& value);

/// The number of elements in each group.
std::int64_t length_of(const Reduced& reduced);

/// Replaces the quotient at `step`, or the last step after it that the row kernel can do too.
void replace_norm(Search& search, Match& match, int step, launch::RowOperation operation,
                  const Reduced& input, double epsilon);

}  // namespace kiln::schedule
