#include "errors.h"

#include <atomic>

namespace kiln::repl {
namespace {

constexpr int max_recursion = 600;

std::atomic<bool> interrupt_requested = false;
int recursion_depth = 0;

}  // namespace

void request_interrupt() { interrupt_requested = true; }

bool take_interrupt() { return interrupt_requested && interrupt_requested.exchange(false); }

RecursionGuard::RecursionGuard() {
  if (take_interrupt()) throw Interrupted();
  if (recursion_depth == max_recursion) {
    throw ValueError("calls or values are nested more than " + std::to_string(max_recursion) + " deep");
  }
  ++recursion_depth;
}

RecursionGuard::~RecursionGuard() { --recursion_depth; }

}  // namespace kiln::repl
