// The library's layers from one tensor to another, most of them with parameters.

#include "kiln/layers.h"

#include "interpreter.h"
#include "module_object.h"

namespace kiln::repl {
namespace {

using Built = std::shared_ptr<nn::Module>;

// Signatures have to be literals.
#define PLACE "device=None, dtype=None"

/// The class for the rank in the layer's name.
template <class One, class Two, class Three, class... Given>
Built of_rank(const Invocation& a, const Given&... given) {
  if (rank_in_name(a.name()) == 1) return std::make_shared<One>(given...);
  if (rank_in_name(a.name()) == 2) return std::make_shared<Two>(given...);
  return std::make_shared<Three>(given...);
}

Built convolution(const Invocation& a) {
  const ConvPadding padding = a.value("padding").is(Type::string)
                                  ? ConvPadding(std::string_view(a.text("padding")))
                                  : a.dims("padding");
  return of_rank<nn::Conv1d, nn::Conv2d, nn::Conv3d>(
      a, a.integer("in_channels"), a.integer("out_channels"), a.dims("kernel_size"),
      nn::ConvNd::Options{a.dims("stride"), padding, a.dims("dilation"), a.integer("groups"), a.flag("bias"),
                          a.text("padding_mode")});
}

Built transposed_convolution(const Invocation& a) {
  require_defaults(a, "padding_mode");
  return of_rank<nn::ConvTranspose1d, nn::ConvTranspose2d, nn::ConvTranspose3d>(
      a, a.integer("in_channels"), a.integer("out_channels"), a.dims("kernel_size"),
      nn::ConvTransposeNd::Options{a.dims("stride"), a.dims("padding"), a.dims("output_padding"),
                                   a.integer("groups"), a.flag("bias"), a.dims("dilation")});
}

template <class One, class Two, class Three>
Built running_norm(const Invocation& a) {
  return of_rank<One, Two, Three>(a, a.integer("num_features"),
                                  typename One::Options{.eps = a.real("eps"),
                                                        .momentum = a.optional_real("momentum"),
                                                        .affine = a.flag("affine"),
                                                        .track_running_stats = a.flag("track_running_stats"),
                                                        .bias = a.flag("bias")});
}

nn::Embedding::Options embedding_options(const Invocation& a) {
  require_defaults(a, "sparse");
  return {a.optional_integer("padding_idx"), a.optional_real("max_norm"), a.real("norm_type"),
          a.flag("scale_grad_by_freq")};
}

Built embedding_bag(const Invocation& a) {
  const nn::Embedding::Options rows = embedding_options(a);
  return std::make_shared<nn::EmbeddingBag>(
      a.integer("num_embeddings"), a.integer("embedding_dim"),
      nn::EmbeddingBag::Options{rows.max_norm, rows.norm_type, rows.scale_grad_by_freq, a.text("mode"),
                                a.flag("include_last_offset"), rows.padding_idx});
}

struct NativeLayer {
  const char* signature;
  Built (*build)(const Invocation&);
};

constexpr NativeLayer native_layers[] = {
    {"Linear(in_features, out_features, bias=True, " PLACE ")",
     [](const Invocation& a) -> Built {
       return std::make_shared<nn::Linear>(a.integer("in_features"), a.integer("out_features"),
                                           nn::Linear::Options{a.flag("bias")});
     }},
    {"Bilinear(in1_features, in2_features, out_features, bias=True, " PLACE ")",
     [](const Invocation& a) -> Built {
       return std::make_shared<nn::Bilinear>(a.integer("in1_features"), a.integer("in2_features"),
                                             a.integer("out_features"),
                                             nn::Bilinear::Options{a.flag("bias")});
     }},
    {"Conv#d(in_channels, out_channels, kernel_size, stride=1, padding=0, dilation=1, groups=1, bias=True, "
     "padding_mode='zeros', " PLACE ")",
     convolution},
    {"ConvTranspose#d(in_channels, out_channels, kernel_size, stride=1, padding=0, output_padding=0, "
     "groups=1, "
     "bias=True, dilation=1, padding_mode='zeros', " PLACE ")",
     transposed_convolution},
    {"BatchNorm#d(num_features, eps=1e-05, momentum=0.1, affine=True, track_running_stats=True, " PLACE
     ", *, bias=True)",
     running_norm<nn::BatchNorm1d, nn::BatchNorm2d, nn::BatchNorm3d>},
    {"InstanceNorm#d(num_features, eps=1e-05, momentum=0.1, affine=False, track_running_stats=False, " PLACE
     ", *, bias=True)",
     running_norm<nn::InstanceNorm1d, nn::InstanceNorm2d, nn::InstanceNorm3d>},
    {"GroupNorm(num_groups, num_channels, eps=1e-05, affine=True, " PLACE ", *, bias=True)",
     [](const Invocation& a) -> Built {
       return std::make_shared<nn::GroupNorm>(
           a.integer("num_groups"), a.integer("num_channels"),
           nn::GroupNorm::Options{a.real("eps"), a.flag("affine"), a.flag("bias")});
     }},
    {"LayerNorm(normalized_shape, eps=1e-05, elementwise_affine=True, bias=True, " PLACE ")",
     [](const Invocation& a) -> Built {
       return std::make_shared<nn::LayerNorm>(
           a.dims("normalized_shape"),
           nn::LayerNorm::Options{a.real("eps"), a.flag("elementwise_affine"), a.flag("bias")});
     }},
    {"RMSNorm(normalized_shape, eps=None, elementwise_affine=True, " PLACE ")",
     [](const Invocation& a) -> Built {
       return std::make_shared<nn::RMSNorm>(
           a.dims("normalized_shape"),
           nn::RMSNorm::Options{a.optional_real("eps"), a.flag("elementwise_affine")});
     }},
    {"LocalResponseNorm(size, alpha=0.0001, beta=0.75, k=1.0)",
     [](const Invocation& a) -> Built {
       return std::make_shared<nn::LocalResponseNorm>(
           a.integer("size"), nn::LocalResponseNorm::Options{a.real("alpha"), a.real("beta"), a.real("k")});
     }},
    {"LPPool#d(norm_type, kernel_size, stride=None, ceil_mode=False)",
     [](const Invocation& a) {
       return of_rank<nn::LPPool1d, nn::LPPool2d, nn::LPPool3d>(
           a, a.scalar("norm_type"), a.dims("kernel_size"),
           nn::LPPoolNd::Options{a.optional_dims("stride"), a.flag("ceil_mode")});
     }},
    {"Softmax2d()", [](const Invocation&) -> Built { return std::make_shared<nn::Softmax2d>(); }},
    {"PReLU(num_parameters=1, init=0.25, " PLACE ")",
     [](const Invocation& a) -> Built {
       return std::make_shared<nn::PReLU>(a.integer("num_parameters"), a.real("init"));
     }},
    {"Embedding(num_embeddings, embedding_dim, padding_idx=None, max_norm=None, norm_type=2.0, "
     "scale_grad_by_freq=False, sparse=False, *, " PLACE ")",
     [](const Invocation& a) -> Built {
       return std::make_shared<nn::Embedding>(a.integer("num_embeddings"), a.integer("embedding_dim"),
                                              embedding_options(a));
     }},
    {"Embedding.from_pretrained(embeddings, freeze=True, padding_idx=None, max_norm=None, norm_type=2.0, "
     "scale_grad_by_freq=False, sparse=False)",
     [](const Invocation& a) -> Built {
       return std::make_shared<nn::Embedding>(
           nn::Embedding::from_pretrained(a.tensor("embeddings"), a.flag("freeze"), embedding_options(a)));
     }},
    {"EmbeddingBag(num_embeddings, embedding_dim, max_norm=None, norm_type=2.0, scale_grad_by_freq=False, "
     "mode='mean', sparse=False, *, include_last_offset=False, padding_idx=None, " PLACE ")",
     embedding_bag},
};

#undef PLACE

Value make_layer(const Invocation& a, Built (*build)(const Invocation&)) {
  const SavedCall call(a);
  const Built native = build(a);
  if (a.has("device") || a.has("dtype")) native->to({a.optional_dtype(), a.optional_device()});
  const auto module =
      std::make_shared<const ModuleObject>(native, [call, build] { return build(call.again()); });
  // Code that initialises every module takes a `bias` for a tensor, and in PyTorch these have none.
  const bool hides_bias = a.name() == "MultiheadAttention" || a.name().starts_with("Transformer");
  for (const Parameter& parameter : a.parameters()) {
    if (parameter.name == "bias" && hides_bias) continue;
    if (parameter.name == "norm" && a.has("norm")) {
      module->set_child("norm", a.value("norm"));
    } else if (parameter.name != "device" && parameter.name != "dtype") {
      module->settings.set(parameter.name, a.value(parameter.name));
    }
  }
  spread_setting(module->settings, "normalized_shape", 1);
  if (a.name().starts_with("Conv")) {
    for (const std::string_view name : words_of("kernel_size stride padding output_padding dilation"))
      spread_setting(module->settings, name, rank_in_name(a.name()));
  }
  return {module};
}

Value transposed_forward(const Invocation& a) {
  const auto& layer = native_argument<nn::ConvTransposeNd>(a);
  return a.has("output_size") ? layer(a.input(), a.dims("output_size")) : layer(a.input());
}

const Family constructors([] {
  for (const NativeLayer& layer : native_layers) add_layer(layer.signature, layer.build);
  add_binding("ConvTranspose#d.forward(self, input, output_size=None)", global, transposed_forward);
});

const Family calls{
    {"Module.forward(self, input)", global,
     [](const Invocation& a) { return native_argument<nn::Layer>(a)(a.input()); }},
    {"Bilinear.forward(self, input1, input2)", global,
     [](const Invocation& a) {
       return native_argument<nn::Bilinear>(a)(a.tensor("input1"), a.tensor("input2"));
     }},
    {"EmbeddingBag.forward(self, input, offsets=None, per_sample_weights=None)", global,
     [](const Invocation& a) {
       return native_argument<nn::EmbeddingBag>(a)(a.input(), a.optional_tensor("offsets"),
                                                   a.optional_tensor("per_sample_weights"));
     }},
    // For those that are part of another layer, or made from their weights, which lack these settings.
    {"Embedding.num_embeddings(self)", global | attribute,
     [](const Invocation& a) { return native_argument<nn::Embedding>(a).weight.size(0); }},
    {"Embedding.embedding_dim(self)", global | attribute,
     [](const Invocation& a) { return native_argument<nn::Embedding>(a).weight.size(1); }},
    {"Linear.in_features(self)", global | attribute,
     [](const Invocation& a) { return native_argument<nn::Linear>(a).weight.size(1); }},
    {"Linear.out_features(self)", global | attribute,
     [](const Invocation& a) { return native_argument<nn::Linear>(a).weight.size(0); }},
};

}  // namespace

void add_layer(const std::string& signature, std::shared_ptr<nn::Module> (*build)(const Invocation&)) {
  add_binding("nn." + signature, function, [build](const Invocation& a) { return make_layer(a, build); });
}

}  // namespace kiln::repl
