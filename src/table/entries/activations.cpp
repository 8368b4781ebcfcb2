// Activations and dropout.

#include "kiln/functional.h"
#include "table/entries/families.h"

namespace kiln::table {
namespace {

constexpr Entry activations_list[] = {
    {"leaky_relu(input, negative_slope=0.01, inplace=False)", functional | in_place,
     [](const Args& a) { return leaky_relu(a.input(), a.real("negative_slope"), a.in_place()); }},
    {"gelu(input, *, approximate='none')", functional,
     [](const Args& a) { return gelu(a.input(), {a.text("approximate")}); }},
    {"silu(input, inplace=False)", functional, [](const Args& a) { return silu(a.input(), a.in_place()); }},
    {"dropout(input, p=0.5, training=True, inplace=False)", functional,
     [](const Args& a) { return dropout(a.input(), a.real("p"), a.flag("training"), a.in_place()); }},
};

}  // namespace

std::span<const Entry> activations_entries() { return activations_list; }

}  // namespace kiln::table
