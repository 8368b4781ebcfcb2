#include "launch/steps/attention_work.h"

#include "launch/steps/recording.h"

namespace kiln::launch {

bool AttendWork::defer(const Attention& attention, const AttentionResults& results, const Tensor* grad_output,
                       const AttentionGradients* gradients) {
  Recording* recording = Recording::keeping();
  if (recording == nullptr) return false;
  const bool is_backward = gradients != nullptr;
  std::vector<Given> tensors{attention.query,
                             attention.key,
                             attention.value,
                             attention.mask,
                             attention.dropout.seed_word,
                             attention.dropout.offset_word};
  for (const Tensor* result : {&results.output, &results.statistics, &results.logsumexp})
    tensors.emplace_back(*result, !is_backward, is_backward);
  if (is_backward) {
    tensors.insert(tensors.end(), {*grad_output, written(gradients->query), written(gradients->key),
                                   written(gradients->value), written(gradients->mask)});
  }
  recording->add(std::make_shared<AttendWork>(attention, is_backward), tensors);
  return true;
}

AttendWork::AttendWork(const Attention& attention, bool backward)
    : options{.query = {},
              .key = {},
              .value = {},
              .scale = attention.scale,
              .causal_lead = attention.causal_lead,
              .dropout = {.probability = attention.dropout.probability,
                          .seed = attention.dropout.seed,
                          .offset = attention.dropout.offset}},
      is_backward(backward) {}

void AttendWork::run(std::span<const Tensor> tensors) const {
  Attention attention = options;
  attention.query = tensors[query];
  attention.key = tensors[key];
  attention.value = tensors[value];
  attention.mask = tensors[mask];
  attention.dropout.seed_word = tensors[seed_word];
  attention.dropout.offset_word = tensors[offset_word];
  const AttentionResults results{tensors[output], tensors[statistics], tensors[logsumexp]};
  if (!is_backward) return attend(attention, results);
  attend_backward(attention, results, tensors[grad_output],
                  {tensors[grad_query], tensors[grad_key], tensors[grad_value], tensors[grad_mask]});
}

double AttendWork::operations(std::span<const Place> operands) const {
  const auto widths = static_cast<double>(product(operands[query].shape) + product(operands[output].shape));
  return (is_backward ? 5 : 2) * widths * static_cast<double>(operands[key].shape[2]) *
         (options.causal_lead ? 0.5 : 1);
}

}  // namespace kiln::launch
