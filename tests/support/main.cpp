// kiln-tests [--shard=I/N] [--skip-without-gpu] [doctest's options]

#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <string_view>

#include "kiln/cudnn.h"
#include "kiln/device.h"
#include "kiln/error.h"

namespace {

constexpr int meson_skip_code = 77;

/// Skips the other shards' cases, because doctest would count those outside --first and --last as passed.
void select_shard(int index, int shards) {
  int position = 0;
  for (const auto& test : doctest::detail::getRegisteredTests()) {
    if (position++ % shards != index - 1) const_cast<doctest::detail::TestCase&>(test).m_skip = true;
  }
}

}  // namespace

int main(int argc, char** argv) {
  // gpu-check keeps what was said before a crash or a hang.
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  // Also in a run by hand, and on a real GPU, where a read of unwritten memory then gives NaN.
  setenv("KILN_POISON", "1", 0);
  setenv("KILN_SIM_EXIT_CODE", "86", 0);
  doctest::Context context(argc, argv);
  context.setOption("no-intro", true);
  for (int i = 1; i < argc; ++i) {
    int index = 0;
    int shards = 0;
    if (std::sscanf(argv[i], "--shard=%d/%d", &index, &shards) == 2 && shards > 0) {
      select_shard(index, shards);
    }
    if (std::string_view(argv[i]) == "--skip-without-gpu" && kiln::best_device().is_cpu()) {
      std::cout << "skipped: " << kiln::cuda_unavailable_reason() << '\n';
      return meson_skip_code;
    }
  }
  try {
    std::cerr << "device: " << kiln::describe(kiln::default_device()) << '\n';
  } catch (const kiln::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
  // The tests hold float32 to its own precision on every device.
  kiln::set_cudnn_allow_tf32(false);
  return context.run();
}
