// `nn.init` and `nn.utils`.

#include <cmath>

#include "binding.h"
#include "kiln/clip_grad.h"
#include "kiln/init.h"

namespace kiln::repl {
namespace {

namespace init = nn::init;

nn::init::KaimingOptions kaiming_options(const Invocation& a) {
  return {a.real("a"), a.text("mode"), a.text("nonlinearity"), a.generator_options().generator};
}

// Signatures have to be literals.
#define KAIMING "(tensor, a=0, mode='fan_in', nonlinearity='leaky_relu', generator=None)"

const Family initial_values{
    {"nn.init.constant_(tensor, val)", function,
     [](const Invocation& a) { return init::constant_(a.tensor("tensor"), a.scalar("val")); }},
    {"nn.init.zeros_(tensor)", function,
     [](const Invocation& a) { return init::zeros_(a.tensor("tensor")); }},
    {"nn.init.ones_(tensor)", function, [](const Invocation& a) { return init::ones_(a.tensor("tensor")); }},
    {"nn.init.eye_(tensor)", function, [](const Invocation& a) { return init::eye_(a.tensor("tensor")); }},
    {"nn.init.uniform_(tensor, a=0.0, b=1.0, generator=None)", function,
     [](const Invocation& a) {
       return init::uniform_(a.tensor("tensor"), a.real("a"), a.real("b"), a.generator_options());
     }},
    {"nn.init.normal_(tensor, mean=0.0, std=1.0, generator=None)", function,
     [](const Invocation& a) {
       return init::normal_(a.tensor("tensor"), a.real("mean"), a.real("std"), a.generator_options());
     }},
    {"nn.init.trunc_normal_(tensor, mean=0.0, std=1.0, a=-2.0, b=2.0, generator=None)", function,
     [](const Invocation& a) {
       return init::trunc_normal_(a.tensor("tensor"), a.real("mean"), a.real("std"), a.real("a"), a.real("b"),
                                  a.generator_options());
     }},
    {"nn.init.orthogonal_(tensor, gain=1, generator=None)", function,
     [](const Invocation& a) {
       return init::orthogonal_(a.tensor("tensor"), a.real("gain"), a.generator_options());
     }},
    {"nn.init.xavier_uniform_(tensor, gain=1.0, generator=None)", function,
     [](const Invocation& a) {
       return init::xavier_uniform_(a.tensor("tensor"), a.real("gain"), a.generator_options());
     }},
    {"nn.init.xavier_normal_(tensor, gain=1.0, generator=None)", function,
     [](const Invocation& a) {
       return init::xavier_normal_(a.tensor("tensor"), a.real("gain"), a.generator_options());
     }},
    {"nn.init.kaiming_uniform_" KAIMING, function,
     [](const Invocation& a) { return init::kaiming_uniform_(a.tensor("tensor"), kaiming_options(a)); }},
    {"nn.init.kaiming_normal_" KAIMING, function,
     [](const Invocation& a) { return init::kaiming_normal_(a.tensor("tensor"), kaiming_options(a)); }},
    {"nn.init.calculate_gain(nonlinearity, param=None)", function,
     [](const Invocation& a) {
       return init::calculate_gain(a.text("nonlinearity"), a.optional_real("param").value_or(0.01));
     }},
};

#undef KAIMING

const Family clipping{
    {"nn.utils.clip_grad_norm_(parameters, max_norm, norm_type=2.0, error_if_nonfinite=False)", function,
     [](const Invocation& a) {
       const bool is_largest = a.value("norm_type").is(Type::string) && a.text("norm_type") == "inf";
       return nn::utils::clip_grad_norm_(tensors_in(a.name(), a.value("parameters")), a.real("max_norm"),
                                         is_largest ? HUGE_VAL : a.real("norm_type"),
                                         a.flag("error_if_nonfinite"));
     }},
    {"nn.utils.clip_grad_value_(parameters, clip_value)", function,
     [](const Invocation& a) {
       nn::utils::clip_grad_value_(tensors_in(a.name(), a.value("parameters")), a.real("clip_value"));
     }},
    {"nn.utils.get_total_norm(tensors, norm_type=2.0, error_if_nonfinite=False)", function,
     [](const Invocation& a) {
       return nn::utils::get_total_norm(tensors_in(a.name(), a.value("tensors")), a.real("norm_type"),
                                        a.flag("error_if_nonfinite"));
     }},
};

}  // namespace
}  // namespace kiln::repl
