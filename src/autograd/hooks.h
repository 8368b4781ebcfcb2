#pragma once

// Users' hooks on gradients. They belong to the node that the gradient reaches, so one stays with the value
// that its tensor had when it was registered. A leaf's node comes and goes, so the leaf holds them too.

#include "autograd/tape.h"

namespace kiln::autograd {

/// The gradient of a tensor that is no leaf, after `retain_grad`. Only the tensor owns it.
struct RetainedGradient {
  std::mutex mutex;
  Tensor grad;
};

/// Passes the gradients of the node's outputs, which are complete, through its hooks.
void run_hooks(const Node& node, std::span<Tensor> grads);

/// Makes the retained gradient follow a tensor whose history is about to become `history`.
void move_retained(Meta& meta, const Edge& history);

/// Under a capture: makes replays refuse once the leaf's hooks are others. Its mutex must be held.
void watch_hooks(Meta& leaf);

}  // namespace kiln::autograd
