#include <fmt/core.h>

#include <atomic>
#include <utility>

#include "backends/cuda/tf32.h"
#include "jit/settings.h"
#include "kiln/cudnn.h"
#include "kiln/error.h"

namespace kiln {
namespace {

enum class Tf32 : std::uint8_t { unread, off, on };

/// Every convolution asks, so the environment is read only once.
constinit std::atomic<Tf32> tf32{Tf32::unread};
constinit thread_local std::optional<bool> thread_tf32;

Tf32 read_environment() {
  const std::string text = jit::variable("KILN_CUDNN_TF32");
  if (text == "0") return Tf32::off;
  if (text.empty() || text == "1") return Tf32::on;
  throw Error(fmt::format("KILN_CUDNN_TF32 must be '0' or '1', got '{}'", text));
}

}  // namespace

void set_cudnn_allow_tf32(bool allowed) { tf32 = allowed ? Tf32::on : Tf32::off; }

backend::cuda::Tf32Guard::Tf32Guard(bool is_allowed) : previous_(std::exchange(thread_tf32, is_allowed)) {}

backend::cuda::Tf32Guard::~Tf32Guard() { thread_tf32 = previous_; }

bool cudnn_allow_tf32() {
  if (thread_tf32) return *thread_tf32;
  if (Tf32 expected = tf32; expected == Tf32::unread)
    tf32.compare_exchange_strong(expected, read_environment());
  return tf32 == Tf32::on;
}

void set_cudnn_library(std::string_view file) { jit::set_variable("KILN_CUDNN_LIBRARY", std::string(file)); }

}  // namespace kiln
