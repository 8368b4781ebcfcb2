#include "launch/bags.h"

#include "templates/arguments/bags.h"

namespace kiln::launch {
namespace {

constexpr std::int64_t bag_strip_width = 512;

template <bool is_maximum>
void build_bag_strips(RecipeBuilder& builder) {
  builder.recipe().family = "bags";
  builder.recipe().constants = {{"strip_width", bag_strip_width},
                                {"is_maximum", is_maximum},
                                {"bad_bounds_fault", static_cast<int>(jit::Fault::index_out_of_range)}};
}

template <bool is_maximum>
constexpr Definition bag_strips_definition = [] {
  Definition definition =
      define<build_bag_strips<is_maximum>>("embedding_bag", is_maximum ? "max_strips" : "sum_strips");
  definition.only_on = jit::Platform::cpu;
  return definition;
}();

const Registration bag_strips_registration{&bag_strips_definition<false>, &bag_strips_definition<true>};

}  // namespace

bool try_bags_by_rows(const BagOperands& operands, bool is_maximum) {
  const Tensor& weight = operands.weight;
  const std::int64_t columns = weight.size(1);
  if (!weight.device().is_cpu() || columns < 8 || weight.stride(1) != 1) return false;
  Call call(is_maximum ? bag_strips_definition<true> : bag_strips_definition<false>, weight.device());
  call.table(weight).table(operands.rows).table(operands.bounds).written_table(operands.result);
  is_maximum ? call.written_table(operands.scales_or_winners) : call.table(operands.scales_or_winners);
  const std::int64_t bags = operands.result.size(0);
  call.promoted(weight.dtype())
      .run_template(
          {.tasks = bags * divide_up(columns, bag_strip_width),
           .cycles = 0.5 * static_cast<double>(operands.rows.numel() + bags) * static_cast<double>(columns)},
          templates::BagsArguments{.columns = columns,
                                   .row_stride = weight.stride(0),
                                   .bounds_stride = operands.bounds.stride(0),
                                   .index_count = operands.rows.numel()});
  return true;
}

}  // namespace kiln::launch
