// Softmax and the normalisations.

#include "ops/nn/normalization.h"
#include "kiln/creation.h"
#include "kiln/functional.h"
#include "ops/nn/softmax.h"
#include "table/entries/families.h"

namespace kiln::table {
namespace {

using ops::Statistics;

std::optional<DType> softmax_dtype(const Args& a) {
  return a.flag("half_to_float") ? std::optional(float32) : std::nullopt;
}

/// As in PyTorch on the CPU, statistics have the parameters' dtype.
Tensor as_parameter(const Args& a, const Tensor& statistic) {
  for (const std::string_view name : {"weight", "bias", "running_mean"}) {
    if (a.has(name)) return statistic.to(a.tensor(name).dtype());
  }
  return statistic.to(a.input().dtype());
}

Value with_statistics(const Args& a, Tensor (*normalize)(const Args&, Statistics*)) {
  if (a.flag("first_only")) return std::vector{normalize(a, nullptr)};
  Statistics statistics;
  const Tensor result = normalize(a, &statistics);
  // Autocast has then widened the parameters too.
  if (result.dtype() != a.input().dtype()) return std::vector{result, statistics.mean, statistics.rstd};
  return std::vector{result, as_parameter(a, statistics.mean), as_parameter(a, statistics.rstd)};
}

Tensor normalize_layer(const Args& a, Statistics* statistics) {
  return ops::layer_norm(a.input(), a.dims("normalized_shape"), a.optional_tensor("weight"),
                         a.optional_tensor("bias"), a.real("eps"), statistics);
}

Tensor normalize_rms(const Args& a, Statistics* statistics) {
  return ops::rms_norm(a.input(), a.dims("normalized_shape"), a.optional_tensor("weight"),
                       a.optional_real("eps"), statistics);
}

Value rms_with_rstd(const Args& a) {
  if (a.flag("first_only")) return std::vector{normalize_rms(a, nullptr)};
  Statistics statistics;
  const Tensor result = normalize_rms(a, &statistics);
  return std::vector{result, statistics.rstd};
}

Tensor normalize_groups(const Args& a, Statistics* statistics) {
  return ops::group_norm(a.input(), a.integer(a.has("group") ? "group" : "num_groups"),
                         a.optional_tensor("weight"), a.optional_tensor("bias"), a.real("eps"), statistics);
}

Tensor normalize_sized_groups(const Args& a, Statistics* statistics) {
  const Tensor& input = a.input();
  const bool fits =
      input.dim() >= 2 && input.size(0) == a.integer("N") && input.size(1) == a.integer("C") &&
      (input.numel() == 0 || input.numel() / (input.size(0) * input.size(1)) == a.integer("HxW"));
  if (!fits) a.refuse("input", "of shape [N, C, ...] with HxW elements in each channel");
  return normalize_groups(a, statistics);
}

Tensor normalize_instances(const Args& a) {
  return instance_norm(a.input(), a.optional_tensor("running_mean"), a.optional_tensor("running_var"),
                       a.optional_tensor("weight"), a.optional_tensor("bias"),
                       {a.flag("use_input_stats"), a.real("momentum"), a.real("eps")});
}

Value weight_with_norms(const Args& a) {
  Tensor norms;
  const Tensor result = ops::weight_norm(a.tensor("v"), a.tensor("g"), a.integer("dim"), &norms);
  return std::vector{result, norms};
}

Tensor normalize_and_activate(const Args& a) {
  return batch_norm(a.input(), a.optional_tensor("running_mean"), a.optional_tensor("running_var"),
                    a.optional_tensor("weight"), a.optional_tensor("bias"),
                    {.training = a.flag("training"),
                     .momentum = a.real("momentum"),
                     .eps = a.real("eps"),
                     .residual = a.optional_tensor("residual"),
                     .relu = a.flag("relu")});
}

/// How ATen's many batch norms differ.
struct BatchForm {
  bool training = false;
  /// Whether cuDNN's empty workspace follows the statistics among the results.
  bool has_reserve = false;
  /// Whether the running statistics stay as they are, and their new values are the last results.
  bool copies_running = false;
  std::string_view momentum = "momentum";
  std::string_view eps = "eps";
};

Value batch_results(const Args& a, const BatchForm& form, bool first_only) {
  const auto running = [&](std::string_view name) {
    if (!a.has(name)) return Tensor();
    return form.copies_running ? a.tensor(name).clone() : a.tensor(name);
  };
  const Tensor mean = running("running_mean");
  const Tensor variance = running("running_var");
  Statistics statistics;
  std::vector<Tensor> results{
      ops::batch_norm(a.input(), mean, variance, a.optional_tensor("weight"), a.optional_tensor("bias"),
                      {.training = form.training, .momentum = a.real(form.momentum), .eps = a.real(form.eps)},
                      form.training && !first_only ? &statistics : nullptr)};
  if (first_only) return results;
  // Only training has statistics of its own.
  for (const Tensor& statistic : {statistics.mean, statistics.rstd})
    results.push_back(as_parameter(
        a, statistic.defined() ? statistic
                               : empty(0, {.dtype = a.input().dtype(), .device = a.input().device()})));
  if (form.has_reserve) results.push_back(empty(0, {.dtype = uint8, .device = a.input().device()}));
  if (form.copies_running) results.insert(results.end(), {mean, variance});
  return results;
}

Value batch_results(const Args& a, const BatchForm& form) {
  return batch_results(a, form, a.flag("first_only"));
}

constexpr Entry normalization_list[] = {
    {"softmax(input, dim, dtype=None)", function | method | functional | aten,
     [](const Args& a) { return a.input().softmax(a.integer("dim"), a.optional_dtype()); }, "dim=1"},
    {"log_softmax(input, dim, dtype=None)", function | method | functional | aten,
     [](const Args& a) { return a.input().log_softmax(a.integer("dim"), a.optional_dtype()); }, "dim=1"},
    {"_softmax(input, dim, half_to_float)", aten,
     [](const Args& a) { return a.input().softmax(a.integer("dim"), softmax_dtype(a)); },
     "dim=1, half_to_float=False"},
    {"_log_softmax(input, dim, half_to_float)", aten,
     [](const Args& a) { return a.input().log_softmax(a.integer("dim"), softmax_dtype(a)); },
     "dim=1, half_to_float=False"},
    {"_safe_softmax(input, dim, dtype=None)", aten,
     [](const Args& a) { return ops::masked_softmax(a.input(), a.integer("dim"), a.optional_dtype()); },
     "dim=1"},
    {"normalize(input, p=2.0, dim=1, eps=1e-12)", functional,
     [](const Args& a) { return normalize(a.input(), a.real("p"), a.optional_dims("dim"), a.real("eps")); }},

    {"layer_norm(input, normalized_shape, weight=None, bias=None, eps=1e-05, cudnn_enable=True)",
     function | functional | aten, [](const Args& a) { return normalize_layer(a, nullptr); },
     "normalized_shape=(4,), weight=float[4], bias=float[4]"},
    {"native_layer_norm(input, normalized_shape, weight, bias, eps, *, first_only=False)", function | aten,
     [](const Args& a) { return with_statistics(a, normalize_layer); },
     "normalized_shape=(4,), weight=float[4], bias=float[4], eps=1e-05"},
    {"rms_norm(input, normalized_shape, weight=None, eps=None)", function | functional | aten,
     [](const Args& a) { return normalize_rms(a, nullptr); },
     "normalized_shape=(4,), weight=float[4], eps=1e-05"},
    {"_fused_rms_norm(input, normalized_shape, weight, eps, *, first_only=False)", aten,
     [](const Args& a) { return rms_with_rstd(a); }, "normalized_shape=(4,), weight=float[4], eps=1e-05"},
    {"group_norm(input, num_groups, weight=None, bias=None, eps=1e-05)", functional,
     [](const Args& a) {
       return group_norm(a.input(), a.integer("num_groups"), a.optional_tensor("weight"),
                         a.optional_tensor("bias"), a.real("eps"));
     },
     "input=float[n,4,3], num_groups=2, weight=float[4], bias=float[4]"},
    {"group_norm(input, num_groups, weight=None, bias=None, eps=1e-05, cudnn_enabled=True)", function | aten,
     [](const Args& a) { return normalize_groups(a, nullptr); }, "input=float[n,4,3], num_groups=2"},
    {"native_group_norm(input, weight, bias, N, C, HxW, group, eps, *, first_only=False)", function | aten,
     [](const Args& a) { return with_statistics(a, normalize_sized_groups); },
     "input=float[n,4,3], weight=float[4], bias=float[4], N=n, C=4, HxW=3, group=2, eps=1e-05"},
    {"instance_norm(input, running_mean=None, running_var=None, weight=None, bias=None, "
     "use_input_stats=True, momentum=0.1, eps=1e-05)",
     functional, [](const Args& a) { return normalize_instances(a); },
     "input=float[n,4,3], weight=float[4], bias=float[4]"},
    {"instance_norm(input, weight, bias, running_mean, running_var, use_input_stats, momentum, eps, "
     "cudnn_enabled)",
     function | aten, [](const Args& a) { return normalize_instances(a); },
     "input=float[n,4,3], weight=float[4], bias=float[4], running_mean=None, running_var=None, "
     "use_input_stats=True, momentum=0.1, eps=1e-05, cudnn_enabled=True"},
    {"_weight_norm(v, g, dim=0)", function | aten,
     [](const Args& a) { return weight_norm(a.tensor("v"), a.tensor("g"), a.integer("dim")); },
     "g=float[n,1]"},
    {"_weight_norm_interface(v, g, dim=0)", aten, [](const Args& a) { return weight_with_norms(a); },
     "g=float[n,1]"},

    {"batch_norm(input, running_mean, running_var, weight=None, bias=None, training=False, momentum=0.1, "
     "eps=1e-05, *, residual=None, relu=False)",
     functional, [](const Args& a) { return normalize_and_activate(a); },
     "running_mean=float[4], running_var=positive[4], weight=float[4], bias=float[4]"},
    {"batch_norm(input, weight, bias, running_mean, running_var, training, momentum, eps, cudnn_enabled)",
     function | aten,
     [](const Args& a) { return Value(batch_results(a, {.training = a.flag("training")}, true).items()[0]); },
     "input=float[n,4,3], weight=float[4], bias=float[4], running_mean=float[4], running_var=positive[4], "
     "training=False, momentum=0.1, eps=1e-05, cudnn_enabled=True"},
    {"native_batch_norm(input, weight, bias, running_mean, running_var, training, momentum, eps, *, "
     "first_only=False)",
     function | aten, [](const Args& a) { return batch_results(a, {.training = a.flag("training")}); },
     "input=float[n,4,3], weight=float[4], bias=float[4], running_mean=float[4], running_var=positive[4], "
     "training=False, momentum=0.1, eps=1e-05"},
    {"_native_batch_norm_legit(input, weight, bias, running_mean, running_var, training, momentum, eps, *, "
     "first_only=False)",
     aten, [](const Args& a) { return batch_results(a, {.training = a.flag("training")}); },
     "input=float[n,4,3], weight=float[4], bias=float[4], running_mean=float[4], running_var=positive[4], "
     "training=False, momentum=0.1, eps=1e-05"},
    {"_native_batch_norm_legit(input, weight, bias, training, momentum, eps, *, first_only=False)", aten,
     [](const Args& a) { return batch_results(a, {.training = a.flag("training")}); },
     "input=float[n,4,3], weight=float[4], bias=float[4], training=True, momentum=0.1, eps=1e-05"},
    {"_native_batch_norm_legit_no_training(input, weight, bias, running_mean, running_var, momentum, eps, *, "
     "first_only=False)",
     aten, [](const Args& a) { return batch_results(a, {}); },
     "input=float[n,4,3], weight=float[4], bias=float[4], running_mean=float[4], running_var=positive[4], "
     "momentum=0.1, eps=1e-05"},
    {"_native_batch_norm_legit_functional(input, weight, bias, running_mean, running_var, training, "
     "momentum, eps, *, first_only=False)",
     aten,
     [](const Args& a) { return batch_results(a, {.training = a.flag("training"), .copies_running = true}); },
     "input=float[n,4,3], weight=float[4], bias=float[4], running_mean=float[4], running_var=positive[4], "
     "training=True, momentum=0.1, eps=1e-05"},
    {"_batch_norm_no_update(input, weight, bias, running_mean, running_var, momentum, eps, *, "
     "first_only=False)",
     aten, [](const Args& a) { return batch_results(a, {.has_reserve = true}); },
     "input=float[n,4,3], weight=float[4], bias=float[4], running_mean=float[4], running_var=positive[4], "
     "momentum=0.1, eps=1e-05"},
    {"_batch_norm_with_update(input, weight, bias, running_mean, running_var, momentum, eps, *, "
     "first_only=False)",
     aten, [](const Args& a) { return batch_results(a, {.training = true, .has_reserve = true}); },
     "input=float[n,4,3], weight=float[4], bias=float[4], running_mean=None, running_var=None, momentum=0.1, "
     "eps=1e-05"},
    {"_batch_norm_with_update_functional(input, weight, bias, running_mean, running_var, momentum, eps, *, "
     "first_only=False)",
     aten,
     [](const Args& a) {
       return batch_results(a, {.training = true, .has_reserve = true, .copies_running = true});
     },
     "input=float[n,4,3], weight=float[4], bias=float[4], running_mean=float[4], running_var=positive[4], "
     "momentum=0.1, eps=1e-05"},
    {"cudnn_batch_norm(input, weight, bias, running_mean, running_var, training, exponential_average_factor, "
     "epsilon, *, first_only=False)",
     aten,
     [](const Args& a) {
       return batch_results(a, {.training = a.flag("training"),
                                .has_reserve = true,
                                .momentum = "exponential_average_factor",
                                .eps = "epsilon"});
     },
     "input=float[n,4,3], weight=float[4], bias=float[4], running_mean=float[4], running_var=positive[4], "
     "training=False, exponential_average_factor=0.1, epsilon=1e-05"},
};

}  // namespace

std::span<const Entry> normalization_entries() { return normalization_list; }

}  // namespace kiln::table
