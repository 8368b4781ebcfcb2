#pragma once

#include <string>

#include "generate/conversation.h"
#include "generate/sampler.h"

namespace kiln::generate {

/// The tokens that a conversation adds to a prompt, one at a time.
class Answer {
 public:
  /// Reads the prompt.
  Answer(Conversation& conversation, const Tokens& prompt, const Sampling& sampling, Tokens stops,
         std::int64_t max_tokens);

  /// None once a stop token has come, there are enough, or the cache is full.
  std::optional<Token> next();
  /// A line for people, with the speeds and why it ended.
  std::string summary() const;

 private:
  /// Reads the tokens, picks the next, and returns the seconds that this took.
  double step(std::span<const Token> tokens);

  Conversation& conversation_;
  Sampler sampler_;
  Tokens stops_;
  std::int64_t max_tokens_;
  Token latest_ = 0;
  std::int64_t given_ = 0;
  const char* ending_ = nullptr;
  std::size_t prompt_tokens_;
  double prompt_seconds_;
  std::vector<double> step_seconds_;
};

}  // namespace kiln::generate
