// Softmax and the normalisations.

#include "kiln/batch_norm.h"
#include "kiln/functional.h"
#include "table/entries/families.h"

namespace kiln::table {
namespace {

Tensor normalize_batch(const Args& a) {
  return batch_norm(a.input(), a.optional_tensor("running_mean"), a.optional_tensor("running_var"),
                    a.optional_tensor("weight"), a.optional_tensor("bias"),
                    {.training = a.flag("training"),
                     .momentum = a.real("momentum"),
                     .eps = a.real("eps"),
                     .residual = a.optional_tensor("residual"),
                     .relu = a.flag("relu")});
}

constexpr Entry normalization_list[] = {
    {"softmax(input, dim, dtype=None)", function | method | functional,
     [](const Args& a) { return a.input().softmax(a.integer("dim"), a.optional_dtype()); }, "dim=1"},
    {"log_softmax(input, dim, dtype=None)", function | method | functional,
     [](const Args& a) { return a.input().log_softmax(a.integer("dim"), a.optional_dtype()); }, "dim=1"},
    {"layer_norm(input, normalized_shape, weight=None, bias=None, eps=1e-05)", function | functional,
     [](const Args& a) {
       return layer_norm(a.input(), a.dims("normalized_shape"), a.optional_tensor("weight"),
                         a.optional_tensor("bias"), a.real("eps"));
     },
     "normalized_shape=(4,), weight=float[4], bias=float[4]"},
    {"normalize(input, p=2.0, dim=1, eps=1e-12)", functional,
     [](const Args& a) { return normalize(a.input(), a.real("p"), a.optional_dims("dim"), a.real("eps")); }},
    {"batch_norm(input, running_mean, running_var, weight=None, bias=None, training=False, momentum=0.1, "
     "eps=1e-05, *, residual=None, relu=False)",
     functional, [](const Args& a) { return normalize_batch(a); },
     "running_mean=float[4], running_var=positive[4], weight=float[4], bias=float[4]"},
};

}  // namespace

std::span<const Entry> normalization_entries() { return normalization_list; }

}  // namespace kiln::table
