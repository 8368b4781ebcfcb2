#include "autograd/engine.h"

#include <algorithm>
#include <queue>
#include <unordered_map>

#include "autograd/hooks.h"
#include "kiln/autocast.h"
#include "kiln/autograd.h"
#include "kiln/extension.h"

namespace kiln::autograd {
namespace {

struct Task {
  Node* node = nullptr;
  /// Edges into this node whose gradients are still to come.
  int waiting = 0;
  /// Whether its derivative must run, and whether its outputs' gradients are asked for.
  bool runs = true;
  bool is_target = false;
  Gradients grads;
};

/// A leaf's node goes first, so that its hooks fire as early as they can.
struct RunsLater {
  bool operator()(const Task* a, const Task* b) const {
    return std::pair(a->node->inputs.empty(), a->node->sequence) <
           std::pair(b->node->inputs.empty(), b->node->sequence);
  }
};

class Engine {
 public:
  Engine(const Arithmetic& arithmetic, bool retain_graph)
      : arithmetic_(arithmetic), retain_graph_(retain_graph) {}

  Gradients run(std::vector<Seed>& seeds, const std::optional<std::vector<Edge>>& targets) {
    for (const Seed& seed : seeds) discover(seed.edge.node.get());
    if (targets) keep_only_paths_to(*targets);
    refuse_freed_nodes();
    for (Seed& seed : seeds) deliver(seed.edge, std::move(seed.grad));
    while (!ready_.empty()) {
      Task& task = *ready_.top();
      ready_.pop();
      if (task.node->hooks && !task.grads.empty() && (task.runs || task.is_target))
        run_hooks(*task.node, task.grads);
      if (task.runs) execute(task);
    }

    Gradients results;
    if (!targets) return results;
    for (const Edge& target : *targets) {
      const auto found = tasks_.find(target.node.get());
      const bool has_grads = found != tasks_.end() && !found->second.grads.empty();
      results.push_back(has_grads ? found->second.grads[target.output] : Tensor());
    }
    return results;
  }

 private:
  void discover(Node* root) {
    std::vector<Node*> pending{root};
    while (!pending.empty()) {
      Node* node = pending.back();
      pending.pop_back();
      Task& task = tasks_[node];
      ++task.waiting;
      if (std::exchange(task.node, node) != nullptr) continue;
      for (const Edge& edge : node->inputs) {
        if (edge.node) pending.push_back(edge.node.get());
      }
    }
  }

  void keep_only_paths_to(const std::vector<Edge>& targets) {
    for (const Edge& target : targets) {
      if (const auto found = tasks_.find(target.node.get()); found != tasks_.end())
        found->second.is_target = true;
    }
    // A node is made after the nodes of its inputs, so in this order they are decided before it.
    std::vector<Task*> order;
    order.reserve(tasks_.size());
    for (auto& entry : tasks_) order.push_back(&entry.second);
    std::sort(order.begin(), order.end(),
              [](Task* a, Task* b) { return a->node->sequence < b->node->sequence; });
    for (Task* task : order) {
      const std::vector<Edge>& inputs = task->node->inputs;
      task->runs =
          std::any_of(inputs.begin(), inputs.end(), [this](const Edge& edge) { return is_wanted(edge); });
    }
  }

  /// Before any leaf has received a part of its gradient.
  void refuse_freed_nodes() const {
    const Node* latest = nullptr;
    for (const auto& [node, task] : tasks_) {
      if (task.runs && node->is_freed && (latest == nullptr || node->sequence > latest->sequence))
        latest = node;
    }
    if (latest == nullptr) return;
    fail("backward",
         "cannot go through {} a second time: the first backward freed the tensors that it saved; "
         "pass retain_graph to that one",
         latest->name);
  }

  bool is_wanted(const Edge& edge) const {
    if (!edge.node) return false;
    const Task& task = tasks_.at(edge.node.get());
    return task.runs || task.is_target;
  }

  void deliver(const Edge& edge, Tensor grad) {
    Task& task = tasks_.at(edge.node.get());
    if (grad.defined()) {
      task.grads.resize(task.node->outputs.size());
      Tensor& sum = task.grads[edge.output];
      grad = arithmetic_.conform(std::move(grad), task.node->outputs[edge.output]);
      sum = sum.defined() ? arithmetic_.accumulate(sum, grad) : std::move(grad);
    }
    if (--task.waiting == 0) ready_.push(&task);
  }

  void execute(Task& task) {
    Node& node = *task.node;
    wanted_.clear();
    for (const Edge& edge : node.inputs) wanted_.push_back(is_wanted(edge));
    Gradients results;
    if (!task.grads.empty()) {
      Gradients grads = task.is_target ? task.grads : std::move(task.grads);
      results = node.derivative({node, grads, wanted_});
    }
    if (!retain_graph_ && !node.saved.empty()) {
      node.saved.clear();
      node.derivative = nullptr;
      node.is_freed = true;
    }
    results.resize(node.inputs.size());
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (wanted_[i]) deliver(node.inputs[i], std::move(results[i]));
    }
  }

  const Arithmetic& arithmetic_;
  bool retain_graph_;
  std::unordered_map<const Node*, Task> tasks_;
  std::priority_queue<Task*, std::vector<Task*>, RunsLater> ready_;
  std::vector<bool> wanted_;
};

/// Holds the callbacks of this thread's outermost backward. A derivative may run a backward of its own.
class Callbacks {
 public:
  Callbacks() {
    if (outermost == nullptr) outermost = this;
  }
  ~Callbacks() {
    if (outermost == this) outermost = nullptr;
  }
  Callbacks(const Callbacks&) = delete;
  Callbacks& operator=(const Callbacks&) = delete;

  void run() {
    // By index, because a callback may add another.
    for (std::size_t i = 0; i < waiting.size(); ++i) std::exchange(waiting[i], nullptr)();
  }

  static constinit inline thread_local Callbacks* outermost = nullptr;
  std::vector<std::function<void()>> waiting;
};

}  // namespace

void after_backward(std::function<void()> callback) {
  if (!callback) fail("after_backward", "the callback is empty");
  if (Callbacks::outermost == nullptr) fail("after_backward", "this thread is not running a backward");
  Callbacks::outermost->waiting.push_back(std::move(callback));
}

Gradients run_backward(std::vector<Seed> seeds, const std::optional<std::vector<Edge>>& targets,
                       bool retain_graph, const Arithmetic& arithmetic) {
  const NoGradGuard no_grad;
  // A derivative works in the dtypes that its forward was given.
  const AutocastGuard no_autocast({.enabled = false});
  Callbacks callbacks;
  Gradients results = Engine(arithmetic, retain_graph).run(seeds, targets);
  callbacks.run();
  return results;
}

}  // namespace kiln::autograd
