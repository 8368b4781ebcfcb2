#pragma once

#include <optional>

#include "autograd/tape.h"

namespace kiln::autograd {

/// The two operations that the engine needs, which live in a layer above it.
struct Arithmetic {
  /// The sum of two gradients of one shape. It may reuse one to which there is no other handle.
  Tensor (*accumulate)(const Tensor& a, const Tensor& b);
  /// Sums away broadcasting, and converts to the port's dtype and device.
  Tensor (*conform)(Tensor grad, const Port& port);
};

struct Seed {
  Edge edge;
  Tensor grad;
};

/// Runs the graph backwards from the seeds, freeing what each node saved unless `retain_graph`. With
/// `targets`, it runs only the nodes that lead to them and returns their gradients; without, it runs all, the
/// leaves' too.
Gradients run_backward(std::vector<Seed> seeds, const std::optional<std::vector<Edge>>& targets,
                       bool retain_graph, const Arithmetic& arithmetic);

}  // namespace kiln::autograd
