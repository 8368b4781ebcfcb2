#include <fmt/core.h>

#include <atomic>

#include "jit/settings.h"
#include "kiln/cudnn.h"
#include "kiln/error.h"

namespace kiln {
namespace {

enum class Tf32 : std::uint8_t { unread, off, on };

/// Every convolution asks, so the environment is read only once.
constinit std::atomic<Tf32> tf32{Tf32::unread};

Tf32 read_environment() {
  const std::string text = jit::variable("KILN_CUDNN_TF32");
  if (text == "0") return Tf32::off;
  if (text.empty() || text == "1") return Tf32::on;
  throw Error(fmt::format("KILN_CUDNN_TF32 must be '0' or '1', got '{}'", text));
}

}  // namespace

void set_cudnn_allow_tf32(bool allowed) { tf32 = allowed ? Tf32::on : Tf32::off; }

bool cudnn_allow_tf32() {
  if (Tf32 expected = tf32; expected == Tf32::unread)
    tf32.compare_exchange_strong(expected, read_environment());
  return tf32 == Tf32::on;
}

void set_cudnn_library(std::string_view file) { jit::set_variable("KILN_CUDNN_LIBRARY", std::string(file)); }

}  // namespace kiln
