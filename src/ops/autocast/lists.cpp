// PyTorch 2.13's lists, for the operations that kiln has. docs/mixed-precision.md repeats them.
//
// A list's second part has the operations that PyTorch does not list, but composes of listed ones. kiln
// composes them in other ways, so each is listed with the rule that gives PyTorch's dtype.
//
// PyTorch also lists `cat`, `stack`, `addcdiv`, `addcmul` and `atan2` for promotion, which they do anyway.

#include "ops/autocast/lists.h"

#include <array>
#include <unordered_map>

namespace kiln::ops::autocast {
namespace {

struct RuleList {
  DeviceType type;
  Rule rule;
  /// A space follows each.
  std::string_view names;
};

constexpr RuleList rule_lists[] = {
    {DeviceType::cpu, Rule::lower,
     "addmm baddbmm bmm conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d linear "
     "matmul mm prelu scaled_dot_product_attention "
     // Composed:
     "lstm rnn_relu rnn_relu_cell rnn_tanh rnn_tanh_cell tensordot "},
    {DeviceType::cpu, Rule::full,
     "adaptive_avg_pool3d adaptive_max_pool3d avg_pool3d binary_cross_entropy "
     "binary_cross_entropy_with_logits cdist cross_entropy grid_sample huber_loss kl_div l1_loss max_pool3d "
     "mse_loss nll_loss pad prod smooth_l1_loss trace "},
    {DeviceType::cpu, Rule::widest,
     "index_copy "
     // Composed:
     "batch_norm.residual gru gru_cell lstm_cell "},

    {DeviceType::cuda, Rule::lower,
     "addmm addmv baddbmm bmm conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d "
     "convolution einsum gru_cell linear lstm_cell matmul mm mv prelu rnn_relu_cell rnn_tanh_cell "
     "scaled_dot_product_attention "
     // Composed:
     "gru lstm rnn_relu rnn_tanh "},
    {DeviceType::cuda, Rule::full,
     "acos asin binary_cross_entropy_with_logits cdist cosh cosine_similarity cumprod cumsum erfinv exp "
     "expm1 group_norm huber_loss interpolate kl_div l1_loss layer_norm log log10 log1p log2 log_softmax "
     "logsumexp mse_loss nll_loss norm pdist pow prod reciprocal rms_norm rsqrt sinh "
     "smooth_l1_loss softmax softplus sum tan "
     // Composed:
     "cross_entropy normalize square sum_to_size "},
    {DeviceType::cuda, Rule::widest,
     "bilinear cross dot grid_sample index_put scatter_add tensordot "
     // Composed:
     "batch_norm.residual "},
    {DeviceType::cuda, Rule::banned, "binary_cross_entropy "},
};

}  // namespace

Rule rule_of(OpName op, DeviceType type) {
  using Rules = std::unordered_map<OpName, std::array<Rule, 2>>;
  // Never destroyed, since a host's threads may outlive the statics.
  static const Rules* const rules = [] {
    auto* made = new Rules;
    for (const RuleList& list : rule_lists) {
      for (std::string_view rest = list.names; !rest.empty(); rest.remove_prefix(rest.find(' ') + 1))
        (*made)[rest.substr(0, rest.find(' '))][static_cast<int>(list.type)] = list.rule;
    }
    return made;
  }();
  const auto found = rules->find(op);
  return found == rules->end() ? Rule::none : found->second[static_cast<int>(type)];
}

}  // namespace kiln::ops::autocast
