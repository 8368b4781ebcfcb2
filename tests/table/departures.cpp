#include "table/departures.h"

#include <algorithm>

namespace kiln::test {
namespace {

struct Listed {
  Departure departure;
  /// Empty for any operation that has the parameter.
  std::string_view operation;
  /// Empty for the whole operation.
  std::string_view parameter{};
};

using enum Departure;

constexpr Listed listed[] = {
    {needs_gpu, "cuda"},

    {leaves_result_unset, "empty"},
    {leaves_result_unset, "empty_like"},
    {leaves_result_unset, "empty_permuted"},
    {leaves_result_unset, "empty_strided"},
    {leaves_result_unset, "new_empty"},
    {leaves_result_unset, "new_empty_strided"},

    {reads_layout, "as_strided"},
    {reads_layout, "as_strided_scatter"},
    {reads_layout, "sym_is_contiguous"},
    {reads_layout, "sym_storage_offset"},
    {reads_layout, "sym_stride"},
    {reads_layout, "view"},

    {writes_argument, "", "running_mean"},
    {writes_argument, "", "running_var"},

    {has_no_gradient, "", "running_mean"},
    {has_no_gradient, "", "running_var"},
    {has_no_gradient, "detach"},
    {has_no_gradient, "embedding_renorm"},
    {has_no_gradient, "normal"},
};

}  // namespace

bool departs(Departure departure, const Sample& sample, std::string_view parameter) {
  return std::ranges::any_of(listed, [&](const Listed& each) {
    return each.departure == departure && (each.operation.empty() || each.operation == sample.name()) &&
           (each.parameter.empty() || each.parameter == parameter);
  });
}

}  // namespace kiln::test
