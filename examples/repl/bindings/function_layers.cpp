// Layers and losses without parameters. Each is a function of `F` and the constructor's arguments, which are
// its attributes and may be assigned to, as in Python.

#include <fmt/core.h>

#include "interpreter.h"
#include "kiln/layers.h"
#include "library.h"
#include "module_object.h"
#include "operators.h"

namespace kiln::repl {
namespace {

struct FunctionLayer {
  std::string_view signature;
  /// In `F`, unless it has a dot. It gets the settings that it has parameters for, and the others must be at
  /// their defaults. A `#` is the layer's rank.
  std::string_view function;
  /// The settings that are printed: `name=` with its name, `name?` so if it is set, and `name` bare.
  std::string_view shown{};
  std::string_view inputs = "input";
};

#define OLD_REDUCTION "size_average=None, reduce=None, reduction='mean'"
constexpr std::string_view with_target = "input, target";

constexpr FunctionLayer function_layers[] = {
    {"ReLU(inplace=False)", "relu", "inplace?"},
    {"ReLU6(inplace=False)", "relu6", "inplace?"},
    {"LeakyReLU(negative_slope=0.01, inplace=False)", "leaky_relu", "negative_slope= inplace?"},
    {"ELU(alpha=1.0, inplace=False)", "elu", "alpha= inplace?"},
    {"CELU(alpha=1.0, inplace=False)", "celu", "alpha= inplace?"},
    {"SELU(inplace=False)", "selu", "inplace?"},
    {"SiLU(inplace=False)", "silu", "inplace?"},
    {"Mish(inplace=False)", "mish", "inplace?"},
    {"GELU(approximate='none')", "gelu", "approximate="},
    {"GLU(dim=-1)", "glu", "dim="},
    {"Sigmoid()", "sigmoid"},
    {"LogSigmoid()", "logsigmoid"},
    {"Tanh()", "tanh"},
    {"Tanhshrink()", "tanhshrink"},
    {"Softsign()", "softsign"},
    {"Softplus(beta=1.0, threshold=20.0)", "softplus", "beta= threshold="},
    {"Softshrink(lambd=0.5)", "softshrink", "lambd"},
    {"Hardshrink(lambd=0.5)", "hardshrink", "lambd"},
    {"Hardsigmoid(inplace=False)", "hardsigmoid"},
    {"Hardswish(inplace=False)", "hardswish"},
    {"Hardtanh(min_val=-1.0, max_val=1.0, inplace=False)", "hardtanh", "min_val= max_val= inplace?"},
    {"Threshold(threshold, value, inplace=False)", "threshold", "threshold= value= inplace?"},
    {"Softmax(dim=None)", "softmax", "dim="},
    {"Softmin(dim=None)", "softmin", "dim="},
    {"LogSoftmax(dim=None)", "log_softmax", "dim="},
    {"Dropout(p=0.5, inplace=False)", "dropout", "p= inplace="},
    {"Dropout#d(p=0.5, inplace=False)", "dropout#d", "p= inplace="},
    {"MaxPool#d(kernel_size, stride=None, padding=0, dilation=1, return_indices=False, ceil_mode=False)",
     "max_pool#d", "kernel_size= stride= padding= dilation= ceil_mode="},
    {"AvgPool#d(kernel_size, stride=None, padding=0, ceil_mode=False, count_include_pad=True, "
     "divisor_override=None)",
     "avg_pool#d", "kernel_size= stride= padding="},
    {"AdaptiveAvgPool#d(output_size)", "adaptive_avg_pool#d", "output_size="},
    {"AdaptiveMaxPool#d(output_size, return_indices=False)", "adaptive_max_pool#d", "output_size="},
    {"Flatten(start_dim=1, end_dim=-1)", "torch.flatten", "start_dim= end_dim="},
    {"Unflatten(dim, unflattened_size)", "torch.unflatten", "dim= unflattened_size="},
    {"Upsample(size=None, scale_factor=None, mode='nearest', align_corners=None, "
     "recompute_scale_factor=None)",
     "interpolate", "size? scale_factor? mode="},
    {"PixelShuffle(upscale_factor)", "pixel_shuffle", "upscale_factor="},
    {"PixelUnshuffle(downscale_factor)", "pixel_unshuffle", "downscale_factor="},
    {"ChannelShuffle(groups)", "channel_shuffle", "groups="},
    {"Fold(output_size, kernel_size, dilation=1, padding=0, stride=1)", "fold",
     "output_size= kernel_size= dilation= padding= stride="},
    {"Unfold(kernel_size, dilation=1, padding=0, stride=1)", "unfold",
     "kernel_size= dilation= padding= stride="},
    {"ZeroPad#d(padding)", "pad", "padding"},
    {"ConstantPad#d(padding, value)", "pad", "padding= value="},
    {"ReflectionPad#d(padding)", "pad", "padding"},
    {"ReplicationPad#d(padding)", "pad", "padding"},
    {"CircularPad#d(padding)", "pad", "padding"},
    {"CosineSimilarity(dim=1, eps=1e-08)", "cosine_similarity", "", "x1, x2"},
    {"L1Loss(" OLD_REDUCTION ")", "l1_loss", "", with_target},
    {"MSELoss(" OLD_REDUCTION ")", "mse_loss", "", with_target},
    {"SmoothL1Loss(" OLD_REDUCTION ", beta=1.0)", "smooth_l1_loss", "", with_target},
    {"HuberLoss(reduction='mean', delta=1.0)", "huber_loss", "", with_target},
    {"KLDivLoss(" OLD_REDUCTION ", log_target=False)", "kl_div", "", with_target},
    {"BCELoss(weight=None, " OLD_REDUCTION ")", "binary_cross_entropy", "", with_target},
    {"BCEWithLogitsLoss(weight=None, " OLD_REDUCTION ", pos_weight=None)", "binary_cross_entropy_with_logits",
     "", with_target},
    {"NLLLoss(weight=None, size_average=None, ignore_index=-100, reduce=None, reduction='mean')", "nll_loss",
     "", with_target},
    {"CrossEntropyLoss(weight=None, size_average=None, ignore_index=-100, reduce=None, reduction='mean', "
     "label_smoothing=0.0)",
     "cross_entropy", "", with_target},
};

#undef OLD_REDUCTION

std::string function_of(const FunctionLayer& layer, std::string_view name) {
  std::string path(layer.function);
  if (const std::size_t at = path.find('#'); at != std::string::npos) path[at] = name[name.size() - 2];
  return path.find('.') == std::string::npos ? "torch.nn.functional." + path : path;
}

/// Where the function's name for a setting differs.
std::string keyword_for(const FunctionLayer& layer, const std::string& setting) {
  if (setting == "unflattened_size") return "sizes";
  return layer.function == "pad" && setting == "padding" ? "pad" : setting;
}

std::string shown_settings(const FunctionLayer& layer, const ModuleObject& module) {
  std::string text;
  for (const std::string_view word : words_of(layer.shown)) {
    const std::string_view name = word.substr(0, word.find_first_of("=?"));
    const Value& value = *module.settings.find(name);
    if (word.ends_with('?') && !is_true(value)) continue;
    text += fmt::format("{}{}{}{}", text.empty() ? "" : ", ", name == word ? "" : name,
                        name == word ? "" : "=", repr(value));
  }
  return text;
}

/// What PyTorch's constructors make of their arguments.
void complete_settings(const FunctionLayer& layer, std::string_view name, Contents& settings) {
  if (Value* stride = settings.find("stride"); stride != nullptr && stride->is_none())
    *stride = *settings.find("kernel_size");
  if (Value* factor = settings.find("scale_factor"); factor != nullptr && factor->is_integer())
    *factor = factor->real();
  if (name == "AvgPool1d") {
    for (const char* setting : {"kernel_size", "stride", "padding"}) spread_setting(settings, setting, 1);
  }
  if (layer.function != "pad") return;
  spread_setting(settings, "padding", 2 * rank_in_name(name));
  for (const std::string_view mode : {"reflect", "replicate", "circular"}) {
    if (name.substr(1, 4) == mode.substr(1, 4)) settings.set("mode", std::string(mode));
  }
}

Value make_layer(const FunctionLayer& layer, const Invocation& a) {
  const auto module = std::make_shared<const ModuleObject>(
      std::string(a.name()), [&layer](const ModuleObject& each) { return shown_settings(layer, each); });
  for (const Parameter& parameter : a.parameters()) {
    if (!has_parameter(function_of(layer, a.name()), keyword_for(layer, parameter.name))) {
      require_defaults(a, parameter.name);
    } else if (parameter.name.ends_with("weight")) {
      module->set_tensor(parameter.name, a.value(parameter.name), false);
    } else {
      module->settings.set(parameter.name, a.value(parameter.name));
    }
  }
  complete_settings(layer, a.name(), module->settings);
  return {module};
}

Value call_layer(const FunctionLayer& layer, const Invocation& a) {
  const ModuleObject& module = module_argument(a);
  const std::string path = function_of(layer, module.type_name());
  Contents settings = module.settings;
  settings.set("training", module.native().is_training());
  for (const nn::TensorSlot& slot : module.native().slots()) settings.set(slot.name, *slot.tensor);
  Arguments arguments{{a.values().begin() + 1, a.values().end()}};
  for (std::size_t i = 0; i < settings.items.size(); ++i) {
    const std::string keyword = keyword_for(layer, settings.names[i]);
    if (settings.items[i].is_none() || !has_parameter(path, keyword)) continue;
    arguments.keywords.push_back(keyword);
    arguments.keyword_values.push_back(settings.items[i]);
  }
  return call_function(a.interpreter(), path, arguments);
}

template <class Dropout>
Value drop_channels(const Invocation& a) {
  Dropout layer(a.real("p"), a.flag("inplace"));
  layer.train(a.flag("training"));
  return layer(a.input());
}

/// PyTorch's choice when `dim` is left out.
Value along_implied_dim(const Invocation& a) {
  const std::int64_t rank = a.input().dim();
  return call_function(a.interpreter(), fmt::format("torch.nn.functional.{}", a.name()),
                       {{a.input(), rank <= 1 || rank == 3 ? 0 : 1}});
}

const Family layers([] {
  for (const FunctionLayer& layer : function_layers) {
    const std::string_view name = layer.signature.substr(0, layer.signature.find('('));
    add_binding(fmt::format("nn.{}", layer.signature), function,
                [&layer](const Invocation& a) { return make_layer(layer, a); });
    add_binding(fmt::format("{}.forward(self, {})", name, layer.inputs), global,
                [&layer](const Invocation& a) { return call_layer(layer, a); });
  }
  const std::string dropout_parameters = "(input, p=0.5, training=True, inplace=False)";
  add_binding("dropout1d" + dropout_parameters, functional, drop_channels<nn::Dropout1d>);
  add_binding("dropout2d" + dropout_parameters, functional, drop_channels<nn::Dropout2d>);
  add_binding("dropout3d" + dropout_parameters, functional, drop_channels<nn::Dropout3d>);
  for (const std::string name : {"softmax", "softmin", "log_softmax"})
    add_binding(name + "(input)", functional, along_implied_dim);
});

const Family others{
    {"relu(input, inplace)", functional,
     [](const Invocation& a) { return a.in_place() ? a.input().relu_() : a.input().relu(); }},
    {"nn.Identity(*args=(), **kwargs)", function,
     [](const Invocation&) { return Value(std::make_shared<const ModuleObject>("Identity")); }},
    {"Identity.forward(self, input)", global, [](const Invocation& a) { return a.value("input"); }},
};

}  // namespace
}  // namespace kiln::repl
