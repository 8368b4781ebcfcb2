#include "autograd/tape.h"

#include "core/handle_log.h"
#include "kiln/autograd.h"

namespace kiln {
namespace {

constinit thread_local bool grad_is_enabled = true;
constinit std::atomic<std::uint64_t> nodes_made{0};

}  // namespace

bool is_grad_enabled() { return grad_is_enabled; }
void set_grad_enabled(bool enabled) { grad_is_enabled = enabled; }

namespace autograd {

Node::Node(std::string_view operation)
    : name(operation), sequence(nodes_made.fetch_add(1, std::memory_order_relaxed)) {}

Node::~Node() {
  // The outermost destructor of this thread owns the list, and the ones that it causes only add to it.
  constinit thread_local std::vector<Edge>* orphans = nullptr;
  if (orphans != nullptr) {
    for (Edge& edge : inputs) orphans->push_back(std::move(edge));
    return;
  }
  orphans = &inputs;
  while (!inputs.empty()) {
    const Edge last = std::move(inputs.back());
    inputs.pop_back();
  }
  orphans = nullptr;
}

const Tensor& Backward::saved(std::size_t i) const {
  const Saved& entry = node.saved[i];
  exempt_from_capture(entry.tensor);
  if (entry.tensor.defined() && impl(entry.tensor).storage->version() != entry.version) {
    fail("backward",
         "a {} tensor of shape {} that {} needs for its gradient has been modified in place (it is at "
         "version {}, "
         "not {}); use the out-of-place operation, or clone the tensor first",
         entry.tensor.dtype(), entry.tensor.shape(), node.name, impl(entry.tensor).storage->version(),
         entry.version);
  }
  return entry.tensor;
}

Meta& meta_of(TensorImpl& tensor) {
  if (!tensor.autograd) tensor.autograd = std::make_unique<Meta>();
  return *find_meta(tensor);
}

Saved save(const Tensor& tensor) {
  if (!tensor.defined()) return {};
  return {alias(tensor), impl(tensor).storage->version()};
}

}  // namespace autograd
}  // namespace kiln
