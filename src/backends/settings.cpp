#include "kiln/settings.h"

#include <fmt/core.h>

#include "backends/cpu/interface.h"
#include "backends/cpu/pool/pool.h"
#include "backends/errors.h"
#include "jit/log.h"
#include "jit/settings.h"

namespace kiln {
namespace {

jit::Settings current() { return backend::with_kiln_errors(jit::settings); }

}  // namespace

void set_num_threads(int threads) {
  constexpr int most = backend::cpu::max_threads;
  if (threads < 1 || threads > most) {
    throw Error(fmt::format("set_num_threads: expected 1 to {} threads, got {}", most, threads));
  }
  backend::cpu::set_threads(threads);
}

int get_num_threads() { return backend::cpu_threads(); }

void set_cache_dir(std::string_view directory) {
  jit::set_variable("KILN_CACHE_DIR", std::string(directory));
}

std::string cache_dir() { return current().cache_directory; }

void set_cache_size(std::int64_t bytes) {
  if (bytes < 0) {
    throw Error(
        fmt::format("set_cache_size: expected a number of bytes that is not negative, got {}", bytes));
  }
  jit::set_variable("KILN_CACHE_SIZE", std::to_string(bytes));
}

std::int64_t cache_size() { return current().cache_bytes; }

void set_compile_enabled(bool enabled) { jit::set_variable("KILN_COMPILE", enabled ? "auto" : "never"); }

bool compile_enabled() { return current().may_compile; }

void set_compile_timeout(int seconds) {
  if (seconds < 1)
    throw Error(fmt::format("set_compile_timeout: expected at least 1 second, got {}", seconds));
  jit::set_variable("KILN_COMPILE_TIMEOUT", std::to_string(seconds));
}

void set_host_compiler(std::string_view program) { jit::set_variable("KILN_CXX", std::string(program)); }

void set_cuda_library_path(std::string_view folders) {
  jit::set_variable("KILN_CUDA_LIBRARY_PATH", std::string(folders));
}

void set_cublaslt_library(std::string_view file) {
  jit::set_variable("KILN_CUBLASLT_LIBRARY", std::string(file));
}

void set_onednn_library(std::string_view /*file*/) {}

void set_lineinfo(bool enabled) { jit::set_variable("KILN_LINEINFO", enabled ? "1" : "0"); }

void set_log(std::string_view topic) {
  if (!jit::are_log_topics(topic))
    throw Error(fmt::format(
        "set_log: expected any of 'jit', 'vendor' and 'schedule', with commas between them, got '{}'",
        topic));
  jit::set_variable("KILN_LOG", std::string(topic));
}

}  // namespace kiln
