// The classes of convolution that oneDNN is given, against kiln's own kernel, which float64 always takes.
// `--rand-seed` makes further sweeps, and DNNL_MAX_CPU_ISA reaches the kernels of older processors.

#include <dlfcn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <set>

#include "support/testing.h"

namespace kiln::test {
namespace {

bool has_onednn() {
  if (const char* named = std::getenv("KILN_ONEDNN_LIBRARY")) return std::string_view(named) != "none";
  return dlopen("libdnnl.so.3", RTLD_LAZY) != nullptr || dlopen("libdnnl.so.2", RTLD_LAZY) != nullptr;
}

struct SweptCase {
  Dims image;
  Dims filters;
  Conv2dOptions options;
  MemoryFormat format = contiguous_format;

  /// Small whole numbers, whose sums are exact in any order.
  Tensor integers(const Dims& shape) const { return randint(-3, 4, shape).to(float32).contiguous(format); }

  /// Returns how many of the three passes the library served.
  int check() const {
    INFO(to_string(image), " * ", to_string(filters), ", stride ", to_string(options.stride), ", padding ",
         to_string(options.padding.sizes()), ", dilation ", to_string(options.dilation), ", format ", format);
    const Tensor input = integers(image);
    const Tensor weight = integers(filters);
    Tensor grad;
    const auto passes = [&](DType dtype) {
      const Tensor x = input.to(dtype).detach().requires_grad_();
      const Tensor w = weight.to(dtype).detach().requires_grad_();
      const Tensor y = conv2d(x, w, {}, options);
      if (!grad.defined()) grad = integers(y.shape());
      Tensors results = autograd::grad({y}, {x, w}, {grad.to(dtype)});
      results.push_back(y.detach());
      return results;
    };
    const Tensors expected = passes(float64);
    const LaunchTrace trace;
    const Tensors actual = passes(float32);
    std::set<std::string> own;
    for (const LaunchRecord& record : trace.records()) {
      if (record.launched && record.recipe.starts_with("conv2d")) own.insert(record.recipe);
    }
    for (int pass = 0; pass < 3; ++pass)
      CHECK_MESSAGE(equal(actual[pass].to(float64), expected[pass]), "result ", pass);
    return 3 - static_cast<int>(own.size());
  }
};

enum class Sliding : std::uint8_t { dense, strided, dilated };

SweptCase random_swept_case(Random& random, Sliding sliding) {
  const std::int64_t groups = random.pick({1, 1, 1, 2, 8, 16, 19, 32});
  const auto channels = [&] {
    return groups > 2 ? random.pick({1, 1, 1, 2, 4}) : random.pick({1, 3, 4, 8, 16, 17, 32});
  };
  SweptCase made{.image = {random.integer(1, 3), groups * channels()},
                 .filters = groups * channels(),
                 .options = {.stride = {}, .dilation = {}, .groups = groups},
                 .format = random.pick({contiguous_format, channels_last})};
  made.filters.push_back(made.image[1] / groups);
  Dims padding;
  const bool is_sequence = random.chance(0.2);
  const std::int64_t square = random.chance(0.5) ? random.pick({1, 2, 3, 3, 3, 4, 5, 7}) : 0;
  for (int axis = 0; axis < 2; ++axis) {
    const bool is_flat = is_sequence && axis == 0;
    const std::int64_t kernel = is_flat       ? 1
                                : square != 0 ? square
                                              : random.integer(1, random.pick({5, 5, 12, 32}));
    const std::int64_t stride =
        sliding == Sliding::strided
            ? random.pick({std::min<std::int64_t>(2, kernel), kernel, random.integer(1, kernel)})
            : 1;
    const std::int64_t dilation =
        sliding == Sliding::dilated && !is_flat
            ? random.integer(1, kernel <= 3 || is_sequence ? random.pick({4, 36}) : 3)
            : 1;
    const std::int64_t reach = dilation * (kernel - 1);
    const std::int64_t most = sliding == Sliding::strided ? kernel / 2 : reach;
    padding.push_back(random.pick({std::int64_t{0}, reach / 2, random.integer(0, most)}));
    const std::int64_t least = std::max<std::int64_t>(reach + 1 - 2 * padding.back(), 1);
    made.image.push_back(is_flat ? 1 : least + random.integer(0, random.pick({2, 10, axis == 0 ? 16 : 70})));
    made.filters.push_back(kernel);
    made.options.stride.push_back(stride);
    made.options.dilation.push_back(dilation);
  }
  made.options.padding = padding;
  return made;
}

TEST_CASE("oneDNN agrees with kiln's kernel on every class that it is given") {
  SKIP_UNLESS(!on_cuda() && has_onednn(), "needs oneDNN, on the CPU");
  const unsigned seed = doctest::getContextOptions()->rand_seed;
  Random random(seed);
  manual_seed(seed);
  const int threads = get_num_threads();
  for (const Sliding sliding : {Sliding::dense, Sliding::strided, Sliding::dilated}) {
    int served = 0;
    for (int round = 0; round < 40; ++round) {
      set_num_threads(1 + round % 3);
      served += random_swept_case(random, sliding).check();
    }
    CHECK(served >= 40);
  }
  set_num_threads(threads);
}

TEST_CASE("oneDNN serves the layers of common models, and none of the classes that it gets wrong") {
  SKIP_UNLESS(!on_cuda() && has_onednn(), "needs oneDNN, on the CPU");
  CHECK(SweptCase{{1, 3, 32, 32}, {16, 3, 7, 7}, {.stride = 2, .padding = 3}}.check() == 3);
  CHECK(SweptCase{{1, 16, 14, 14}, {16, 1, 3, 3}, {.stride = 2, .padding = 1, .groups = 16}}.check() == 3);
  CHECK(SweptCase{{1, 3, 32, 32}, {16, 3, 16, 16}, {.stride = 16}}.check() == 3);
  CHECK(SweptCase{{1, 16, 1, 64}, {16, 16, 1, 5}, {.stride = {1, 2}, .padding = {0, 16}, .dilation = {1, 8}}}
            .check() == 0);
  CHECK(SweptCase{{1, 16, 9, 9}, {16, 16, 3, 3}, {.padding = 2, .dilation = 2}}.check() == 2);
  CHECK(SweptCase{{2, 3, 8, 8}, {8, 3, 1, 1}, {.stride = 2}}.check() == 0);
}

TEST_CASE("cached memory is given back before oneDNN could run out") {
  SKIP_UNLESS(!on_cuda() && has_onednn(), "needs oneDNN, on the CPU");
  SKIP_UNLESS(dlsym(RTLD_DEFAULT, "__sanitizer_print_stack_trace") == nullptr,
              "a sanitizer needs address space of its own");
  const Tensor image = ones({1, 16, 20, 23});
  const Tensor filters = ones({16, 16, 3, 2});
  const Tensor matrix = ones({700, 700});
  const std::function<Tensor()> works[] = {[&] { return conv2d(image, filters); },
                                           [&] { return matrix.mm(matrix); }};
  // This opens the library and loads kiln's own kernels, but leaves those two for it to generate.
  SweptCase{{1, 3, 8, 8}, {8, 3, 3, 3}, {}}.check();
  for (const int which : {0, 1}) {
    const pid_t child = fork();
    if (child == 0) {
      set_num_threads(2);
      empty({128 << 20});
      rlim_t pages = 0;
      std::ifstream("/proc/self/statm") >> pages;
      const rlimit limit{pages * sysconf(_SC_PAGESIZE), RLIM_INFINITY};
      const bool is_limited = setrlimit(RLIMIT_AS, &limit) == 0;
      const bool is_right = works[which]().data_ptr<float>()[0] == (which == 0 ? 96 : 700);
      _exit(is_limited && is_right && memory_stats().reserved_bytes < (256 << 20) ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    CHECK(status == 0);
  }
}

}  // namespace
}  // namespace kiln::test
