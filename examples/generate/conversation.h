#pragma once

#include <kiln/model.h>

#include <cstdint>
#include <span>

#include "generate/vocabulary.h"

namespace kiln::generate {

/// An exported decoder, whose KV cache holds the tokens that it has read.
class Conversation {
 public:
  /// The model takes `input_ids`, `cache_position` and perhaps `logits_to_keep`, and is given at most `chunk`
  /// tokens in a call.
  explicit Conversation(Model model, std::int64_t chunk = 512);

  const Model& model() const { return model_; }
  std::int64_t capacity() const { return capacity_; }
  std::int64_t length() const { return length_; }

  /// Returns the logits of the token that follows these.
  Tensor read(std::span<const Token> tokens);
  /// Reads a text, and returns the exponential of the mean loss on all its tokens but the first.
  double perplexity(std::span<const Token> tokens);
  /// Forgets all but the first tokens.
  void rewind(std::int64_t length);

 private:
  void require_room(std::span<const Token> tokens) const;
  /// Returns a row of logits for each token, or only for the last.
  Tensor call(std::span<const Token> tokens, bool wants_all);

  Model model_;
  std::int64_t chunk_;
  std::int64_t capacity_ = 0;
  std::int64_t vocabulary_size_ = 0;
  bool chooses_logits_ = false;
  std::int64_t length_ = 0;
};

}  // namespace kiln::generate
