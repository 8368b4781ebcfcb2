#include "backends/errors.h"

#include <fmt/core.h>

#include <algorithm>
#include <string>
#include <vector>

#include "backends/backend.h"
#include "jit/fault.h"
#include "jit/fork_safe_mutex.h"

namespace kiln::backend {
namespace {

/// A tag is a position here.
std::vector<std::string>& operations() {
  static auto* const names = new std::vector<std::string>{"a kernel"};
  return *names;
}

}  // namespace

std::uint32_t fault_tag(std::string_view operation) {
  const std::lock_guard lock(jit::fork_safe_mutex<jit::Fault>());
  std::vector<std::string>& names = operations();
  const std::size_t position = std::find(names.begin(), names.end(), operation) - names.begin();
  if (position == names.size()) names.emplace_back(operation);
  return static_cast<std::uint32_t>(position << jit::fault_bits);
}

void throw_fault(std::uint32_t word) {
  const std::lock_guard lock(jit::fork_safe_mutex<jit::Fault>());
  const std::size_t position = word >> jit::fault_bits;
  const auto fault = static_cast<jit::Fault>(word & ((1U << jit::fault_bits) - 1));
  throw Error(fmt::format("{}: {}", operations()[position < operations().size() ? position : 0],
                          jit::describe(fault)));
}

}  // namespace kiln::backend
