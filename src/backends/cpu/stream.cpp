#include <cstring>
#include <utility>

#include "backends/cpu/interface.h"
#include "backends/errors.h"
#include "jit/clock.h"

namespace kiln::backend::cpu {
namespace {

class CpuEvent final : public Event {
 public:
  bool reached() const override { return true; }
  void wait() const override {}
  double milliseconds_until(const Event& end) const override {
    return 1000 * (static_cast<const CpuEvent&>(end).seconds_ - seconds_);
  }

 private:
  double seconds_ = jit::seconds_now();
};

class CpuStream final : public Stream {
 public:
  CpuStream() : Stream(Device()) { fault_word_ = &fault_; }

  void submit(const Launch& launch) override {
    if (launch.threads > 1 && launch.tasks > 1) {
      run_in_parallel(launch);
    } else {
      reinterpret_cast<CpuKernel>(launch.function)(launch.arguments.data(), 0, launch.tasks);
    }
    synchronize();
  }

  void submit(const Copy& copy) override {
    if (copy.bytes > 0) std::memmove(copy.to, copy.from, copy.bytes);
  }

  void submit(const Callback& call) override { call(nullptr); }

  void synchronize() override {
    if (fault_ != 0) throw_fault(std::exchange(fault_, 0));
  }

  std::unique_ptr<Event> mark(bool /*timed*/) override { return std::make_unique<CpuEvent>(); }

 private:
  std::uint32_t fault_ = 0;
};

}  // namespace

Stream& stream() {
  // It has no destructor to run, so it still works in those of other thread-local and static objects.
  thread_local CpuStream own;
  return own;
}

}  // namespace kiln::backend::cpu
