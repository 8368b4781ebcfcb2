// Losses.

#include "ops/nn/losses.h"
#include "table/entries/families.h"

namespace kiln::table {
namespace {

/// Python names a reduction, and ATen numbers it.
std::string_view loss_reduction(const Args& a) {
  if (!a.value("reduction").is_integer()) return a.text("reduction");
  constexpr std::string_view names[] = {"none", "mean", "sum"};
  const std::int64_t number = a.integer("reduction");
  if (number < 0 || number > 2) a.refuse("reduction", "0, 1 or 2");
  return names[number];
}

NllLossOptions nll_options(const Args& a) {
  return {a.optional_tensor("weight"), a.integer("ignore_index"), loss_reduction(a)};
}

constexpr auto run_nll_loss = [](const Args& a) {
  return nll_loss(a.input(), a.tensor("target"), nll_options(a));
};
constexpr auto run_nll_forward = [](const Args& a) {
  const auto [loss, weight] = ops::nll_loss_with_weight(a.input(), a.tensor("target"), nll_options(a));
  return std::vector{loss, weight};
};
constexpr auto run_cross_entropy = [](const Args& a) {
  return cross_entropy(
      a.input(), a.tensor("target"),
      {a.optional_tensor("weight"), a.integer("ignore_index"), loss_reduction(a), a.real("label_smoothing")});
};

// Where ATen has Python's names and defaults, one entry serves both.
constexpr Entry losses_list[] = {
    {"cross_entropy(input, target, weight=None, *, ignore_index=-100, reduction='mean', label_smoothing=0.0)",
     functional, run_cross_entropy, "target=index4[n]"},
    {"cross_entropy_loss(input, target, weight=None, reduction=1, ignore_index=-100, label_smoothing=0.0)",
     aten, run_cross_entropy, "target=index4[n]"},
    {"nll_loss(input, target, weight=None, *, ignore_index=-100, reduction='mean')", functional, run_nll_loss,
     "target=index4[n]"},
    {"nll_loss_nd(input, target, weight=None, reduction=1, ignore_index=-100)", aten, run_nll_loss,
     "target=index4[n]"},
    {"nll_loss2d(input, target, weight=None, reduction=1, ignore_index=-100)", aten, run_nll_loss,
     "input=float[n,4,2,3], target=index4[n,2,3]"},
    {"nll_loss_forward(input, target, weight, reduction, ignore_index)", aten, run_nll_forward,
     "target=index4[n], weight=None, reduction=2, ignore_index=1"},
    {"nll_loss2d_forward(input, target, weight, reduction, ignore_index)", aten, run_nll_forward,
     "input=float[n,4,2,3], target=index4[n,2,3], weight=None, reduction=2, ignore_index=1"},
    {"mse_loss(input, target, *, reduction='mean')", functional,
     [](const Args& a) { return mse_loss(a.input(), a.tensor("target"), {loss_reduction(a)}); }},
    {"l1_loss(input, target, *, reduction='mean')", functional,
     [](const Args& a) { return l1_loss(a.input(), a.tensor("target"), {loss_reduction(a)}); }},
    {"smooth_l1_loss(input, target, *, reduction='mean', beta=1.0)", functional,
     [](const Args& a) {
       return smooth_l1_loss(a.input(), a.tensor("target"), {loss_reduction(a), a.real("beta")});
     }},
    {"huber_loss(input, target, *, reduction='mean', delta=1.0)", functional,
     [](const Args& a) {
       return huber_loss(a.input(), a.tensor("target"), {loss_reduction(a), a.real("delta")});
     }},
    {"binary_cross_entropy(input, target, weight=None, *, reduction='mean')", functional,
     [](const Args& a) {
       return binary_cross_entropy(a.input(), a.tensor("target"),
                                   {a.optional_tensor("weight"), loss_reduction(a)});
     },
     "input=unit[n,4], target=unit[n,4], weight=positive[4]"},
    {"binary_cross_entropy_with_logits(input, target, weight=None, *, reduction='mean', pos_weight=None)",
     functional,
     [](const Args& a) {
       return binary_cross_entropy_with_logits(
           a.input(), a.tensor("target"),
           {a.optional_tensor("weight"), loss_reduction(a), a.optional_tensor("pos_weight")});
     },
     "target=unit[n,4], weight=positive[n,1], pos_weight=positive[4]"},
    {"kl_div(input, target, *, reduction='mean', log_target=False)", functional,
     [](const Args& a) {
       return kl_div(a.input(), a.tensor("target"), {loss_reduction(a), a.flag("log_target")});
     },
     "target=unit[n,4]"},
};

}  // namespace

std::span<const Entry> losses_entries() { return losses_list; }

}  // namespace kiln::table
