#include "launch/warm/dry_run.h"

#include <utility>

namespace kiln::launch {
namespace {

constinit thread_local DryRun* innermost_dry_run = nullptr;

void do_nothing(const std::uint64_t* /*arguments*/, std::int64_t /*begin*/, std::int64_t /*end*/) {}

}  // namespace

constinit std::atomic<int> DryRun::count{0};

DryRun::DryRun(const DryRunOptions& options)
    : options_(options),
      outer_(std::exchange(innermost_dry_run, this)),
      outer_options_(std::exchange(thread_options(), {})) {
  ++count;
}

DryRun::~DryRun() {
  --count;
  thread_options() = outer_options_;
  innermost_dry_run = outer_;
}

DryRun* DryRun::of_thread() { return innermost_dry_run; }

const Kernel& DryRun::idle_kernel() {
  static const auto* const kernel = new Kernel{.function = reinterpret_cast<backend::Function>(&do_nothing),
                                               .variant = {},
                                               .accumulator_bytes = 8,
                                               .hash = {}};
  return *kernel;
}

Scalar DryRun::guess(DType dtype) {
  has_guessed_ = true;
  if (dtype == bool_) return options_.guess != 0;
  return is_floating_point(dtype) ? Scalar(static_cast<double>(options_.guess)) : Scalar(options_.guess);
}

}  // namespace kiln::launch
