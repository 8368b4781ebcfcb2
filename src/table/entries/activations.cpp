// Activations and dropout.

#include "kiln/activations.h"
#include "ops/nn/activations.h"
#include "table/entries/families.h"

namespace kiln::table {
namespace {

constexpr Entry activations_list[] = {
    {"leaky_relu(input, negative_slope=0.01, inplace=False)", functional | in_place,
     [](const Args& a) { return leaky_relu(a.input(), a.real("negative_slope"), a.in_place()); }},
    {"gelu(input, *, approximate='none')", functional,
     [](const Args& a) { return gelu(a.input(), {a.text("approximate")}); }},
    {"silu(input, inplace=False)", functional | in_place,
     [](const Args& a) { return silu(a.input(), a.in_place()); }},
    {"relu6(input, inplace=False)", functional | in_place,
     [](const Args& a) { return relu6(a.input(), a.in_place()); }},
    {"hardsigmoid(input, inplace=False)", functional | in_place,
     [](const Args& a) { return hardsigmoid(a.input(), a.in_place()); }},
    {"hardswish(input, inplace=False)", functional | in_place,
     [](const Args& a) { return hardswish(a.input(), a.in_place()); }},
    {"mish(input, inplace=False)", functional | in_place,
     [](const Args& a) { return mish(a.input(), a.in_place()); }},
    {"selu(input, inplace=False)", functional | in_place,
     [](const Args& a) { return selu(a.input(), a.in_place()); }},
    {"hardtanh(input, min_val=-1, max_val=1, inplace=False)", functional | in_place,
     [](const Args& a) {
       return hardtanh(a.input(), a.scalar("min_val"), a.scalar("max_val"), a.in_place());
     }},
    {"threshold(input, threshold, value, inplace=False)", functional | in_place,
     [](const Args& a) {
       return threshold(a.input(), a.scalar("threshold"), a.scalar("value"), a.in_place());
     },
     "threshold=0.25, value=3"},
    {"elu(input, alpha=1.0, inplace=False)", functional | in_place,
     [](const Args& a) { return elu(a.input(), a.real("alpha"), a.in_place()); }, "alpha=1.5"},
    {"celu(input, alpha=1.0, inplace=False)", functional | in_place,
     [](const Args& a) { return celu(a.input(), a.real("alpha"), a.in_place()); }, "alpha=1.5"},
    {"elu(input, alpha=1, scale=1, input_scale=1)", aten | in_place,
     [](const Args& a) {
       return ops::scaled_elu(a.input(), a.real("alpha"), a.real("scale"), a.real("input_scale"),
                              a.in_place());
     },
     "alpha=1.5, scale=2, input_scale=0.5"},
    {"softplus(input, beta=1.0, threshold=20.0)", functional,
     [](const Args& a) { return softplus(a.input(), a.real("beta"), a.real("threshold")); }, "beta=2.0"},
    {"hardshrink(input, lambd=0.5)", functional,
     [](const Args& a) { return hardshrink(a.input(), a.real("lambd")); }},
    {"softshrink(input, lambd=0.5)", functional,
     [](const Args& a) { return softshrink(a.input(), a.real("lambd")); }},
    {"softsign(input)", functional, [](const Args& a) { return softsign(a.input()); }},
    {"tanhshrink(input)", functional, [](const Args& a) { return tanhshrink(a.input()); }},
    {"logsigmoid(input)", functional, [](const Args& a) { return logsigmoid(a.input()); }},
    {"log_sigmoid(input)", aten, [](const Args& a) { return logsigmoid(a.input()); }},
    // The second result is for ATen's own derivative, and is empty on a GPU there too.
    {"log_sigmoid_forward(input)", aten,
     [](const Args& a) {
       return std::vector{logsigmoid(a.input()), a.input().new_empty(0)};
     }},
    {"prelu(input, weight)", function | method | functional,
     [](const Args& a) { return prelu(a.input(), a.tensor("weight")); }, "weight=float[4]"},
    {"_prelu_kernel(input, weight)", aten,
     [](const Args& a) { return ops::broadcast_prelu(a.input(), a.tensor("weight")); }, "weight=float[1,4]"},
    {"glu(input, dim=-1)", functional, [](const Args& a) { return glu(a.input(), a.integer("dim")); }},
    {"softmin(input, dim, *, dtype=None)", functional,
     [](const Args& a) { return softmin(a.input(), a.integer("dim"), a.optional_dtype()); }, "dim=1"},
    {"dropout(input, p=0.5, training=True, inplace=False)", functional | viewing,
     [](const Args& a) { return dropout(a.input(), a.real("p"), a.flag("training"), a.in_place()); }},
    {"dropout(input, p, train)", function | aten | in_place | viewing,
     [](const Args& a) { return dropout(a.input(), a.real("p"), a.flag("train"), a.in_place()); },
     "p=0.25, train=True"},
    {"feature_dropout(input, p, train)", function | in_place | viewing,
     [](const Args& a) { return feature_dropout(a.input(), a.real("p"), a.flag("train"), a.in_place()); },
     "input=float[n,4,3], p=0.25, train=True"},
    {"native_dropout(input, p, train)", aten,
     [](const Args& a) {
       const auto [result, kept] =
           ops::dropout_with_mask(a.input(), a.real("p"), !a.has("train") || a.flag("train"));
       return std::vector{result, kept};
     },
     "p=0.25, train=True"},
};

}  // namespace

std::span<const Entry> activations_entries() { return activations_list; }

}  // namespace kiln::table
