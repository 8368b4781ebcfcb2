#include "backends/cuda/vendor_log.h"

#include <fmt/core.h>

#include <cstdlib>
#include <map>
#include <mutex>
#include <set>

#include "backends/errors.h"
#include "jit/log.h"

namespace kiln::backend::cuda {
namespace {

class VendorLog {
 public:
  /// Null unless the log is on. It is never destroyed, since other threads may outlive `main`.
  static VendorLog* get() {
    static VendorLog* const log = with_kiln_errors([]() -> VendorLog* {
      if (!jit::logs("vendor")) return nullptr;
      std::atexit([] { get()->print_totals(); });
      return new VendorLog;
    });
    return log;
  }

  void add(std::string_view library, const std::string& call, const Refused& refused) {
    const std::string line = fmt::format("{} {} {}", library, refused.empty() ? "served" : "refused", call);
    const std::lock_guard lock(mutex_);
    ++(refused.empty() ? totals_[library].served : totals_[library].refused);
    if (printed_.insert(line).second)
      fmt::print(stderr, "kiln: {}{}{}\n", line, refused.empty() ? "" : ": ", refused);
  }

 private:
  struct Totals {
    std::int64_t served = 0;
    std::int64_t refused = 0;
  };

  void print_totals() {
    const std::lock_guard lock(mutex_);
    for (const auto& [library, totals] : totals_) {
      fmt::print(stderr, "kiln: {}: {} calls served, {} refused\n", library, totals.served, totals.refused);
    }
  }

  std::mutex mutex_;
  std::map<std::string_view, Totals> totals_;
  std::set<std::string> printed_;
};

std::string describe_call(const Gemm& gemm) {
  const auto matrix = [](const GemmOperand& operand, std::int64_t rows, std::int64_t columns) {
    return fmt::format("[{}, {}]{}", rows, columns, operand.transposed ? " transposed" : "");
  };
  return fmt::format("a product in {} of {} and {}, batch {}{}", to_string(gemm.dtype),
                     matrix(gemm.a, gemm.m, gemm.k), matrix(gemm.b, gemm.k, gemm.n), gemm.batch,
                     gemm.bias != nullptr ? ", with a bias" : "");
}

std::string describe_call(const Convolution& c) {
  constexpr const char* passes[] = {"a convolution", "the input's gradient", "the weight's gradient"};
  const auto extent = [](const Extent& sizes) { return fmt::format("{}, {}", sizes[0], sizes[1]); };
  return fmt::format("{} in {} of [{}, {}, {}] and [{}, {}, {}], stride [{}], padding [{}], dilation [{}]{}",
                     passes[static_cast<int>(c.pass)], to_string(c.dtype), c.batch, c.in_channels,
                     extent(c.input), c.out_channels, c.in_channels / c.groups, extent(c.kernel),
                     extent(c.stride), extent(c.padding), extent(c.dilation),
                     c.channels_last ? ", channels last" : "");
}

}  // namespace

bool log_vendor_call(const Gemm& gemm, const Refused& refused) {
  if (VendorLog* log = VendorLog::get()) log->add("cuBLASLt", describe_call(gemm), refused);
  return refused.empty();
}

bool log_vendor_call(const Convolution& convolution, const Refused& refused) {
  if (VendorLog* log = VendorLog::get()) log->add("cuDNN", describe_call(convolution), refused);
  return refused.empty();
}

}  // namespace kiln::backend::cuda
