#include "generate/conversation.h"

#include <fmt/core.h>
#include <kiln/kiln.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <utility>

namespace kiln::generate {
namespace {

Tensor on(Device device, std::span<const Token> values) {
  return tensor(Tokens(values.begin(), values.end()), {.dtype = int64, .device = device});
}

Tensor counting(Device device, std::int64_t first, std::int64_t count) {
  Tokens values(count);
  std::iota(values.begin(), values.end(), first);
  return on(device, values);
}

}  // namespace

Conversation::Conversation(Model model, std::int64_t chunk) : model_(std::move(model)), chunk_(chunk) {
  const std::vector<TensorSpec> inputs = model_.inputs();
  const auto input = [&](std::string_view name, int rank) {
    const auto found = std::find_if(inputs.begin(), inputs.end(), [&](const TensorSpec& spec) {
      return spec.name == name && spec.dtype == int64 && spec.sizes.size() == rank;
    });
    return found != inputs.end() ? &*found : nullptr;
  };
  const TensorSpec* ids = input("input_ids", 2);
  chooses_logits_ = input("logits_to_keep", 1) != nullptr;
  if (ids == nullptr || input("cache_position", 1) == nullptr || inputs.size() != (chooses_logits_ ? 3 : 2)) {
    throw std::runtime_error(
        "a decoder takes input_ids, cache_position and perhaps logits_to_keep, but this "
        "model takes " +
        model_.extra_repr());
  }
  if (ids->sizes[0] > 1 || ids->sizes[1] > 1)
    throw std::runtime_error("export a batch of 1 and a dynamic length, not " + to_string(*ids));
  if (ids->sizes[1] == 1) chunk_ = 1;

  const std::vector<TensorSpec> outputs = model_.outputs();
  if (outputs.empty() || outputs[0].sizes.size() != 3)
    throw std::runtime_error("a decoder's first output must be logits of shape [1, tokens, vocabulary]");
  vocabulary_size_ = outputs[0].sizes[2];
  // A layer with a sliding window has a shorter cache, which never fills.
  for (const auto& [name, buffer] : model_.named_buffers()) {
    if (name.find("key_cache") != std::string::npos && buffer.dim() == 4)
      capacity_ = std::max(capacity_, buffer.size(2));
  }
  if (capacity_ == 0 || !model_.changes_buffers())
    throw std::runtime_error("the model writes to no static KV cache, whose buffers are named key_cache");
}

void Conversation::require_room(std::span<const Token> tokens) const {
  if (tokens.empty()) throw std::runtime_error("the text has no tokens");
  if (std::ssize(tokens) > capacity_ - length_) {
    throw std::runtime_error(fmt::format("the text has {} tokens, but the model's cache has room for {}",
                                         tokens.size(), capacity_ - length_));
  }
  if (const Token highest = *std::max_element(tokens.begin(), tokens.end()); highest >= vocabulary_size_) {
    throw std::runtime_error(fmt::format("the token {} is not among the model's {}; is this its tokenizer?",
                                         highest, vocabulary_size_));
  }
}

Tensor Conversation::call(std::span<const Token> tokens, bool wants_all) {
  const NoGradGuard no_grad;
  const Device device = model_.device();
  const std::int64_t count = std::ssize(tokens);
  const std::int64_t kept = wants_all ? count : 1;
  NamedTensors inputs{{"input_ids", on(device, tokens).unsqueeze(0)},
                      {"cache_position", counting(device, length_, count)}};
  if (chooses_logits_) inputs.insert_or_assign("logits_to_keep", counting(device, count - kept, kept));
  const Tensor logits = model_(inputs)[0][0];
  length_ += count;
  return logits.narrow(0, logits.size(0) - kept, kept);
}

Tensor Conversation::read(std::span<const Token> tokens) {
  require_room(tokens);
  for (; std::ssize(tokens) > chunk_; tokens = tokens.subspan(chunk_)) call(tokens.first(chunk_), false);
  return call(tokens, false)[0];
}

double Conversation::perplexity(std::span<const Token> tokens) {
  require_room(tokens);
  const std::int64_t predicted = std::ssize(tokens) - 1;
  if (predicted == 0) throw std::runtime_error("a perplexity needs two tokens or more");
  double loss = 0;
  for (std::int64_t at = 0; at < predicted; at += chunk_) {
    const std::int64_t count = std::min(chunk_, predicted - at);
    const Tensor logits = call(tokens.subspan(at, count), true).to(float32);
    const Tensor targets = on(model_.device(), tokens.subspan(at + 1, count)).unsqueeze(1);
    loss -= logits.log_softmax(1).gather(1, targets).sum().item<double>();
  }
  return std::exp(loss / static_cast<double>(predicted));
}

void Conversation::rewind(std::int64_t length) { length_ = std::clamp<std::int64_t>(length, 0, length_); }

}  // namespace kiln::generate
