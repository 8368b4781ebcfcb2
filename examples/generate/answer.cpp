#include "generate/answer.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <numeric>
#include <utility>

namespace kiln::generate {

Answer::Answer(Conversation& conversation, const Tokens& prompt, const Sampling& sampling, Tokens stops,
               std::int64_t max_tokens)
    : conversation_(conversation),
      sampler_(sampling),
      stops_(std::move(stops)),
      max_tokens_(max_tokens),
      prompt_tokens_(prompt.size()),
      prompt_seconds_(step(prompt)) {}

double Answer::step(std::span<const Token> tokens) {
  const auto start = std::chrono::steady_clock::now();
  latest_ = sampler_.pick(conversation_.read(tokens));
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

std::optional<Token> Answer::next() {
  if (ending_ != nullptr) return {};
  if (given_ == max_tokens_) {
    ending_ = "stopped at --max-tokens";
  } else if (given_ > 0 && conversation_.length() == conversation_.capacity()) {
    ending_ = "stopped because the cache is full";
  } else {
    if (given_ > 0) step_seconds_.push_back(step(Tokens{latest_}));
    if (std::find(stops_.begin(), stops_.end(), latest_) != stops_.end()) ending_ = "the answer is complete";
  }
  if (ending_ != nullptr) return {};
  ++given_;
  return latest_;
}

std::string Answer::summary() const {
  std::string line =
      fmt::format("read {} tokens in {:.2f} s; wrote {}", prompt_tokens_, prompt_seconds_, given_);
  // The first step makes the schedule that the others use, and may compile kernels.
  if (step_seconds_.size() > 1) {
    const double seconds = std::accumulate(step_seconds_.begin() + 1, step_seconds_.end(), 0.0);
    line += fmt::format(" at {:.1f} tokens per second, after a first step of {:.2f} s",
                        static_cast<double>(step_seconds_.size() - 1) / seconds, step_seconds_[0]);
  }
  return ending_ != nullptr ? line + "; " + ending_ : line;
}

}  // namespace kiln::generate
