// A bundle made from one run of an entry must serve that entry at every other size and layout. Each entry has
// a bundle of its own, since another's kernels could hide a gap, and so processes of its own too.

#include <sys/wait.h>
#include <unistd.h>

#include <iostream>

#include "io/scratch.h"
#include "table/departures.h"
#include "table/sweep.h"
#include "table/trial.h"

namespace kiln::test {
namespace {

/// Does the work in a copy of this process, and returns the message of what it threw.
std::string in_new_process(const ScratchFolder& folder, const std::function<void()>& work) {
  std::cout.flush();
  const pid_t child = fork();
  if (child == 0) {
    try {
      work();
    } catch (const std::exception& error) {
      std::ofstream(folder.path("error")) << error.what();
      _exit(1);
    }
    _exit(0);
  }
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) != child) return "no process could be started";
  return status == 0 ? "" : words("a process ended with status ", status, ": ", folder.contents("error"));
}

void record_and_bundle(const Sample& sample, const ScratchFolder& folder) {
  record_manifest(folder.path("manifest"));
  run_trial(sample, sample.tensors(usual_n, float32), {.with_gradients = true});
  // A view may need no kernel at the recorded layout. Any kernel brings the copy that it needs at another.
  make({{2}, float32, {1, 2}}).fill_(0);
  record_manifest("");
  build_bundle({folder.path("manifest")}, folder.path("bundle"), {.jobs = 1});
}

void serve_other_shapes(const Sample& sample, const ScratchFolder& folder) {
  set_cache_dir(folder.path("empty cache"));
  set_compile_enabled(false);
  load_bundle(folder.path("bundle"));
  for (const std::int64_t n : {0, 1, 2, 3, 37}) {
    for (const std::uint64_t layout : {0, 1, 2}) {
      if (layout != 0 && departs(Departure::reads_layout, sample)) continue;
      try {
        run_trial(sample, sample.tensors(n, float32), {.n = n, .layout = layout, .with_gradients = true});
      } catch (const Error& error) {
        const bool lacks_kernel =
            std::string_view(error.what()).find("KILN_COMPILE") != std::string_view::npos;
        if (lacks_kernel || n >= usual_n)
          throw Error(words("at n = ", n, " in layout ", layout, ": ", error.what()));
      }
    }
  }
}

TEST_CASE("a bundle recorded at one size serves an entry at other sizes and layouts") {
  // A kernel in memory would serve where the bundle does not.
  REQUIRE(kernel_stats().launches == 0);
  const OnCpu on_cpu;
  sweep({.on_cpu = 4}, [](const Sample& sample) {
    const ScratchFolder folder;
    const std::string problem = in_new_process(folder, [&] { record_and_bundle(sample, folder); });
    return problem.empty() ? in_new_process(folder, [&] { serve_other_shapes(sample, folder); }) : problem;
  });
}

}  // namespace
}  // namespace kiln::test
