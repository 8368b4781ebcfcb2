// Losses.

#include "kiln/functional.h"
#include "table/entries/families.h"

namespace kiln::table {
namespace {

constexpr Entry losses_list[] = {
    {"cross_entropy(input, target, weight=None, *, ignore_index=-100, reduction='mean', label_smoothing=0.0)",
     functional,
     [](const Args& a) {
       return cross_entropy(a.input(), a.tensor("target"),
                            {a.optional_tensor("weight"), a.integer("ignore_index"), a.text("reduction"),
                             a.real("label_smoothing")});
     },
     "target=index4[n]"},
    {"nll_loss(input, target, weight=None, *, ignore_index=-100, reduction='mean')", functional,
     [](const Args& a) {
       return nll_loss(a.input(), a.tensor("target"),
                       {a.optional_tensor("weight"), a.integer("ignore_index"), a.text("reduction")});
     },
     "target=index4[n]"},
    {"mse_loss(input, target, *, reduction='mean')", functional,
     [](const Args& a) { return mse_loss(a.input(), a.tensor("target"), {a.text("reduction")}); }},
};

}  // namespace

std::span<const Entry> losses_entries() { return losses_list; }

}  // namespace kiln::table
