// Every barrier in the templates is needed, and the simulator notices when one is missing: each is removed in
// turn, and some kernel that holds it must then be reported.

#include <kiln/clip_grad.h>
#include <kiln/kiln.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <functional>
#include <set>
#include <sstream>

#include "ops/matmul/quantised.h"
#include "simulator/selftest/harness.h"

namespace kiln::test {
namespace {

constexpr std::string_view barrier = "__syncthreads();";

/// A new barrier needs work here that depends on it. One at the end of a loop needs a second round.
std::vector<std::function<void()>> workloads() {
  const Tensor rows = ones({4, 256}).requires_grad_();
  // The simulated GPU's grids have at most 128 blocks.
  return {
      [x = ones({512, 320})] { x.t().contiguous(); },
      [x = ones({20, 40}, {.dtype = int32})] { x.mm(x.t()); },
      [x = ones({1, 32}), weight = ops::quantise_weight(ones({4200, 32}))] {
        ops::quantised_linear(x, weight);
      },
      [x = ones({520, 2048})] { x.sum(1); },
      [x = ones({16, 1024})] { x.sum(0); },
      [x = ones({64, 4096})] { x.cumsum(1); },
      [x = ones({2, 4096})] { x.softmax(1); },
      [x = ones({4, 3, 400})] { batch_norm(x, {}, {}, {}, {}, {.training = true}); },
      [x = arange(3 * 1024).remainder(97).view({3, 1024})] { x.sort(); },
      [x = arange(1024).remainder(97).to(float32)] { x.topk(20); },
      [rows, y = layer_norm(rows, 256, ones(256))] { autograd::grad({y}, {rows}, {y.detach()}, true); },
      [x = ones({100, 64}, {.dtype = float16})] { scaled_dot_product_attention(x, x, x); },
      [x = ones(4096)] { nn::utils::get_total_norm({x}); },
  };
}

struct Place {
  std::string name;
  /// The file from its last #include up to the barrier, which finds it again in a kernel's source.
  std::string lines;
};

std::vector<Place> barriers_of_templates() {
  std::vector<Place> places;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(KILN_TEMPLATES)) {
    if (!entry.is_regular_file()) continue;
    std::ifstream file(entry.path());
    std::string lines;
    int number = 0;
    for (std::string line; std::getline(file, line);) {
      ++number;
      if (const std::size_t at = line.find(barrier); at != std::string::npos) {
        places.push_back({entry.path().filename().string() + ':' + std::to_string(number),
                          lines + line.substr(0, at + barrier.size())});
      }
      lines += line + '\n';
      if (line.starts_with("#include")) lines.clear();
    }
  }
  return places;
}

/// Puts each included template in its place, once. A name is relative to the templates, or else to `folder`.
std::string expanded(std::istream&& source, const std::filesystem::path& folder,
                     std::set<std::string>& included) {
  constexpr std::string_view directive = "#include \"";
  std::string text;
  for (std::string line; std::getline(source, line);) {
    if (!line.starts_with(directive)) {
      text += line + '\n';
      continue;
    }
    const std::string name = line.substr(directive.size(), line.size() - directive.size() - 1);
    std::filesystem::path file = KILN_TEMPLATES "/" + name;
    if (!exists(file)) file = folder / name;
    if (included.insert(canonical(file)).second)
      text += expanded(std::ifstream(file), file.parent_path(), included);
  }
  return text;
}

/// How many of the work's launches the simulator reports.
std::uint64_t hazards_of(const std::function<void()>& work) {
  try {
    work();
    synchronize();
  } catch (const Error&) {
    // A race may spoil indices that a later kernel then refuses. Any other error is the test's own.
    const std::uint64_t hazards = kiln_sim_take_hazards();
    if (hazards == 0) throw;
    return hazards;
  }
  return kiln_sim_take_hazards();
}

struct Subject {
  std::function<void()> work;
  /// How the kernel's name starts.
  std::string name;
  std::string source;
};

bool is_reported_without(const Place& place, const Subject& subject) {
  std::string source = subject.source;
  const std::size_t start = source.find(place.lines);
  if (start == std::string::npos) return false;
  source.replace(start + place.lines.size() - barrier.size(), barrier.size(), ";");
  CUfunction faulty = sim::test::Gpu::load(sim::test::compile("#define KILN_KERNEL kernel\n" + source));
  OK(kiln_sim_replace_kernels(subject.name.c_str(), faulty));
  const std::uint64_t hazards = hazards_of(subject.work);
  OK(kiln_sim_replace_kernels("", nullptr));
  return hazards != 0;
}

TEST_CASE("the removal of any one barrier from the templates is reported") {
  std::vector<Subject> subjects;
  for (const std::function<void()>& work : workloads()) {
    const LaunchTrace trace;
    REQUIRE(hazards_of(work) == 0);
    for (const LaunchRecord& record : trace.records()) {
      if (!record.launched) continue;
      std::string operation = record.recipe.substr(0, record.recipe.find_first_of("(["));
      std::replace(operation.begin(), operation.end(), '.', '_');
      std::set<std::string> included;
      subjects.push_back(
          {work, "kiln_" + operation + '_',
           expanded(std::istringstream(record.source(DeviceType::cuda)), KILN_TEMPLATES, included)});
    }
  }

  CUcontext primary = nullptr;
  OK(cuDevicePrimaryCtxRetain(&primary, 0));
  OK(cuCtxSetCurrent(primary));
  kiln_sim_set_quiet(true);
  const std::vector<Place> places = barriers_of_templates();
  REQUIRE_FALSE(places.empty());
  for (const Place& place : places) {
    const bool reported = std::any_of(subjects.begin(), subjects.end(), [&](const Subject& subject) {
      return is_reported_without(place, subject);
    });
    CHECK_MESSAGE(reported, "the barrier at ", place.name, " is not needed, or no workload needs it");
  }
}

}  // namespace
}  // namespace kiln::test
