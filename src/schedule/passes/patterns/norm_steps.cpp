// The row kernel that takes the place of a norm.

#include <algorithm>

#include "core/promotion.h"
#include "ops/tensor/copies.h"
#include "schedule/passes/patterns/norms.h"
#include "schedule/places.h"

namespace kiln::schedule {
namespace {

using launch::RowOperation;

struct RowNormSteps {
  int last;
  Value weight{{.is_absent = true}};
  Value bias{{.is_absent = true}};
};

const Place& result_of(const Plan& plan, int step) { return plan.steps()[step].loop->outputs[0]; }

/// The dimensions in the order of the result's memory; empty unless that is dense, with the rows innermost.
Dims order_of_rows(const Place& result, DimMask reduced) {
  Dims dims;
  for (const bool in_row : {false, true}) {
    const int first = dims.size();
    for (int d = 0; d < result.shape.size(); ++d) {
      if (has_dim(reduced, d) == in_row) dims.push_back(d);
    }
    std::stable_sort(dims.begin() + first, dims.end(),
                     [&](auto a, auto b) { return result.strides[a] > result.strides[b]; });
  }
  std::int64_t stride = 1;
  for (int i = dims.size() - 1; i >= 0; stride *= result.shape[dims[i--]]) {
    if (result.shape[dims[i]] != 1 && result.strides[dims[i]] != stride) return {};
  }
  return dims;
}

/// Whether it has an element for each place in a row, which all rows share.
bool is_parameter(const Place& place, DimMask reduced, DType dtype) {
  if (place.role != Role::input || compute_dtype(place.dtype) != compute_dtype(dtype)) return false;
  for (int d = 0; d < place.shape.size(); ++d) {
    if (place.shape[d] > 1 && (place.strides[d] != 0) != has_dim(reduced, d)) return false;
  }
  return true;
}

/// The norm with the one step that reads its result, if the kernel can do that too.
std::optional<RowNormSteps> extended(const Search& search, const Match& match, RowNormSteps norm,
                                     RowOperation operation, const Reduced& input) {
  const Place& result = result_of(search.plan, norm.last);
  const std::vector<int> readers = search.order.readers(result, norm.last);
  if (!search.plan.is_temporary(result) || readers.size() != 1 || search.is_replaced(readers[0]))
    return std::nullopt;
  const Maker next = match.maker_at(readers[0]);
  if (!next.is("copy") && !next.is("mul") && !next.is("add")) return std::nullopt;
  const int own =
      same_elements(next.arguments[0].place, result) ? 0 : static_cast<int>(next.arguments.size()) - 1;
  const Place& output = result_of(search.plan, next.step);
  // A rounding may be left out only where the result has no more digits than that kept.
  const bool keeps_digits =
      output.dtype == result.dtype || (result.dtype == float32 && compute_dtype(output.dtype) == float32);
  if (!same_elements(next.arguments[own].place, result) || !keeps_digits ||
      search.order.last_writer(result, next.step) != norm.last || order_of_rows(output, input.dims).empty())
    return std::nullopt;
  if (!next.is("copy")) {
    Value& parameter = next.is("mul") ? norm.weight : norm.bias;
    if (!parameter.place.is_absent || !norm.bias.place.is_absent ||
        (next.is("add") && operation != RowOperation::layer_norm) ||
        !is_parameter(next.arguments[1 - own].place, input.dims, result.dtype))
      return std::nullopt;
    parameter = next.arguments[1 - own];
  }
  norm.last = next.step;
  for (const Value& each : {input.value, norm.weight, norm.bias}) {
    if (!match.lasts_until(each, norm.last)) return std::nullopt;
  }
  return norm;
}

std::string_view obstacle_in_dtypes(const Plan& plan, const Match& match, int step, const Place& input) {
  const DType dtype = result_of(plan, step).dtype;
  if (input.buffer == no_buffer || !is_floating_point(dtype) ||
      compute_dtype(input.dtype) != compute_dtype(dtype))
    return "it mixes dtypes";
  for (const int taken : match.taken()) {
    const DType own = result_of(plan, taken).dtype;
    if (compute_dtype(own) != compute_dtype(dtype)) return "it mixes dtypes";
    if (own == float16) return "its steps in float16 may overflow, which the kernel's would not";
    if (own != compute_dtype(own) && own != dtype) return "it rounds to fewer digits than its result has";
  }
  return {};
}

void record_norm(const launch::Recording& recording, const RowNormSteps& norm, RowOperation operation,
                 const Reduced& input, double epsilon, const Place& output) {
  const Dims dims = order_of_rows(output, input.dims);
  const auto in_rows = [&](const Place& place) {
    return place.is_absent ? Tensor() : recording.tensor_at(place).permute(dims).contiguous();
  };
  const Tensor result = recording.tensor_at(output).permute(dims);
  const bool is_in_place = overlap(output, input.value.place) || overlap(output, norm.weight.place) ||
                           overlap(output, norm.bias.place);
  const launch::RowOperands operands{
      .input = in_rows(input.value.place),
      .result = is_in_place ? allocate("norm", result.shape(), output.dtype, recording.device) : result,
      .weight = in_rows(without_repeats(norm.weight.place)),
      .bias = in_rows(without_repeats(norm.bias.place)),
      .epsilon = epsilon};
  const auto first = std::count_if(dims.begin(), dims.end(),
                                   [&](auto d) { return !has_dim(input.dims, static_cast<int>(d)); });
  launch::run_rows(operation, operands, static_cast<int>(first), dims.size());
  if (is_in_place) ops::copy_into(result, operands.result);
}

}  // namespace

void replace_norm(Search& search, Match& match, int step, RowOperation operation, const Reduced& input,
                  double epsilon) {
  if (search.is_replaced(step)) return;
  Plan& plan = search.plan;
  const std::string_view found = operation == RowOperation::layer_norm ? "a layer norm" : "an RMS norm";
  Reduced source{match.uncopied(input.value), input.dims};
  if (!match.lasts_until(source.value, step)) source = input;
  std::string_view obstacle = match.obstacle(step, {&source.value, 1});
  if (obstacle.empty()) obstacle = obstacle_in_dtypes(plan, match, step, source.value.place);
  if (obstacle.empty() && (input.dims == 0 || order_of_rows(result_of(plan, step), input.dims).empty()))
    obstacle = "its rows are not runs in memory";
  if (!obstacle.empty()) return search.refuse(found, obstacle);

  RowNormSteps norm{step};
  while (const std::optional<RowNormSteps> longer = extended(search, match, norm, operation, source))
    norm = *longer;
  const Place& output = result_of(plan, norm.last);
  const auto record = [&] { record_norm(plan.recording, norm, operation, source, epsilon, output); };
  search.replace(norm.last, plan.record(plan.steps()[norm.last], record), found);
}

}  // namespace kiln::schedule
