// The application that the deployment tests run: `subject STEP...`. Each step checks its results against
// plain loops. The last line of output is the kernel statistics.

#include <kiln/kiln.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <clocale>
#include <cmath>
#include <csignal>
#include <functional>
#include <iostream>
#include <locale>
#include <map>
#include <sstream>
#include <thread>

namespace {

using kiln::Tensor;

void require(bool holds, const std::string& what) {
  if (!holds) throw std::logic_error("wrong: " + what);
}

void require_near(const Tensor& actual, const std::vector<double>& expected, const std::string& what) {
  const std::vector<float> values = actual.to_vector<float>();
  require(values.size() == expected.size(), "the size of " + what);
  for (std::size_t i = 0; i < values.size(); ++i) {
    require(std::abs(values[i] - expected[i]) <= 1e-4 * (1 + std::abs(expected[i])), what);
  }
}

/// Made without a kernel.
Tensor ramp(const kiln::Dims& shape) {
  std::int64_t count = 1;
  for (const std::int64_t size : shape) count *= size;
  std::vector<float> values(count);
  for (std::int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(i % 17) / 8 - 1;
  return kiln::tensor(values).view(shape);
}

/// Operations that use other kernels now than the release did which recorded 0.2.0.manifest from this.
void statistics() {
  const Tensor x = ramp({4, 6}).to(kiln::float16).requires_grad_();
  const Tensor weight = ramp({6}).to(kiln::float16).requires_grad_();
  for (const Tensor& y : {kiln::normalize(x), kiln::layer_norm(x, {6}, weight), x.std(1)})
    y.backward(kiln::ones_like(y));
}

/// Release 0.2.0 composed this of other operations.
void attention() {
  for (const kiln::DType dtype : {kiln::float32, kiln::float16}) {
    const Tensor x = kiln::tensor({{1.0, 3.0}, {1.0, 3.0}}, {.dtype = dtype}).requires_grad_();
    const Tensor y = kiln::scaled_dot_product_attention(x, x, x, {.is_causal = true});
    y.backward(kiln::ones_like(y));
    require_near(y.detach().to(kiln::float32), {1, 3, 1, 3}, "attention");
    require_near(x.grad().to(kiln::float32), {1.5, 1.5, 0.5, 0.5}, "its gradient");
  }
}

/// The optimizers that release 0.2.0 had.
void optimizers() {
  const Tensor weight = kiln::tensor({1.0, 2.0}).requires_grad_();
  weight.set_grad(kiln::tensor({4.0, -8.0}));
  kiln::optim::SGD({weight}, {.lr = 0.25}).step();
  kiln::optim::SGD({weight}, {.lr = 0.25, .momentum = 0.5}).step();
  kiln::optim::AdamW adamw({weight}, {.weight_decay = 0});
  adamw.set_lr(1);
  adamw.step();
  require_near(weight, {-2, 7}, "the weights");
}

/// Unscales and clips a gradient of 8s, and steps. `gap` is its stride.
void clipped_step(std::int64_t size, std::int64_t gap, double norm_type) {
  const Tensor weight = kiln::tensor(std::vector<float>(size, 1)).requires_grad_();
  weight.set_grad(kiln::tensor(std::vector<float>(size * gap, 8)).slice(0, 0, {}, gap));
  kiln::optim::Adam adam({weight}, {.lr = 0.25, .amsgrad = true});
  kiln::amp::GradScaler scaler({.init_scale = 2});
  scaler.scale(kiln::tensor(1.0));
  scaler.unscale_(adam);
  kiln::nn::utils::clip_grad_value_({weight}, 3);
  const double norm = 3 * std::pow(static_cast<double>(size), 1 / norm_type);
  require_near(kiln::nn::utils::clip_grad_norm_({weight}, 1, norm_type), {norm}, "the norm");
  scaler.step(adam);
  scaler.update();
  require_near(weight, std::vector<double>(size, 0.75), "the weights");
}

/// Two kernels.
void small(std::int64_t size = 5) {
  const Tensor x = ramp({size});
  std::vector<double> expected;
  for (const float value : x.to_vector<float>()) expected.push_back(value * 2.5 + value);
  require_near(x * 2.5 + x, expected, "x * 2.5 + x");
}

/// The model again, fused and as a user's kernel.
void custom_model(const Tensor& input, const std::vector<double>& values, double sum,
                  const std::vector<double>& slopes) {
  static const auto fused = kiln::fuse([](auto x, auto scale) { return (tanh(x * scale) * x).sum(); });
  const Tensor x = input.detach().requires_grad_();
  const Tensor total = fused(x, 1.5);
  total.backward();
  require_near(total, {sum}, "the fused model");
  require_near(x.grad(), slopes, "its gradient");

  static const kiln::ElementwiseKernel own({
      .name = "bend",
      .inputs = {"x"},
      .outputs = {"y"},
      .source = "// A \"quoted\" comment, @ (\\) and\ttab.\ny = tanh(1.5f * x) * x;",
  });
  require_near(own(input), values, "the user's kernel");
}

void raw_cuda_kernel() {
  const kiln::CudaKernel shift("shift",
                               "__global__ void shift(float* x, float by) { x[threadIdx.x] += by; }");
  const Tensor x = ramp({2});
  shift.launch({.grid = 1, .block = 2}, {x, 3.0});
  require_near(x, {2, 2.125}, "the raw kernel");
}

/// Elementwise operations, a reduction, and their derivatives.
void model(const Tensor& input) {
  const Tensor x = input.detach().requires_grad_();
  const Tensor y = (x * 1.5).tanh() * x;
  const Tensor total = y.sum();
  total.backward();

  std::vector<double> values;
  std::vector<double> slopes;
  double sum = 0;
  for (const double value : input.to_vector<float>()) {
    const double bent = std::tanh(1.5 * value);
    values.push_back(bent * value);
    slopes.push_back(bent + 1.5 * value * (1 - bent * bent));
    sum += values.back();
  }
  require_near(y, values, "the model");
  require_near(total, {sum}, "its sum");
  require_near(x.grad(), slopes, "its gradient");
  custom_model(input, values, sum, slopes);
}

void model_at_other_shapes() {
  for (const kiln::Dims& shape : std::vector<kiln::Dims>{{}, {0}, {1}, {3, 0, 2}, {70001}, {2, 3, 4, 5}})
    model(ramp(shape));
  model(ramp({70, 90}).t());
  model(ramp({4, 5, 6, 7}).permute({2, 0, 3, 1}).narrow(1, 1, 2));
  model(ramp({1, 6}).expand({5, 6}));
}

/// One kernel for each, with no result checked but the first's.
void many_kernels() {
  small();
  for (const char* name : {"abs", "neg", "ceil", "floor", "trunc", "sign", "relu", "square"})
    kiln::call(name, {ramp({9})});
}

void in_threads(int count, const std::function<void(int)>& work) {
  std::atomic<int> failures{0};
  {
    std::vector<std::jthread> workers(count);
    for (int i = 0; i < count; ++i) {
      workers[i] = std::jthread([&, i] {
        try {
          work(i);
        } catch (const std::exception& error) {
          std::cerr << std::string(error.what()) + "\n";
          ++failures;
        }
      });
    }
  }
  require(failures == 0, "a thread");
}

void threads() {
  const Tensor shared = ramp({100000});
  const std::vector<float> before = shared.to_vector<float>();
  in_threads(16, [&](int /*thread*/) {
    for (int round = 0; round < 3; ++round) small(round == 1 ? 200000 : 5);
    require_near(shared + shared * 0.0, {before.begin(), before.end()}, "a shared tensor");
    kiln::memory_stats();
  });
}

/// Runs the step once, and says how many launches a graph of it has.
void run_step(bool is_captured, const std::function<void()>& step) {
  if (!is_captured) return step();
  const kiln::Graph graph(step);
  graph.replay();
  std::cout << "launches " << graph.size() << '\n';
}

void small_graph() {
  const Tensor x = ramp({2});
  Tensor y;
  run_step(true, [&] { y = x * 2.5 + x; });
  require_near(y, {-3.5, -3.0625}, "the graph");
}

/// Work for a joined map, a joined sum, a prologue, an epilogue and another layout.
void layers(bool is_captured, std::int64_t rows) {
  // Maps of one tensor would all become one kernel.
  const Tensor x[] = {ramp({rows, 2}), ramp({rows, 2}), ramp({rows, 2})};
  const Tensor swap = kiln::tensor({{0.0, 1.0}, {1.0, 0.0}});
  const Tensor bias = kiln::tensor({3.0, 5.0});
  const Tensor images = ramp({1, 2, rows, 2});
  const Tensor filters = swap.view({2, 2, 1, 1});
  std::vector<Tensor> y;
  run_step(is_captured, [&] {
    y = {x[0] * 2.5 + x[0], (x[1] * 0.5).sum(1), (x[2] * 3).softmax(1), x[0].matmul(swap) + bias,
         conv2d(max_pool2d(conv2d(images, filters), {1, 2}), filters)};
  });

  std::vector<std::vector<double>> expected(y.size());
  const std::vector<float> values = images.to_vector<float>();
  for (std::int64_t i = 0; i < 2 * rows; ++i) {
    const double own = values[i];
    const double other = values[i ^ 1];
    expected[0].push_back(3.5 * own);
    if (i % 2 == 0) expected[1].push_back((own + other) / 2);
    expected[2].push_back(1 / (1 + std::exp(3 * (other - own))));
    expected[3].push_back(other + (i % 2 == 0 ? 3 : 5));
    expected[4].push_back(std::max(values[2 * i], values[2 * i + 1]));
  }
  for (std::size_t i = 0; i < y.size(); ++i) require_near(y[i], expected[i], "layer " + std::to_string(i));
}

/// They make its schedules and constants, find each other's, and push them out again.
void threads_share_a_model() {
  const kiln::Model model = kiln::load_model(KILN_MODELS_FOLDER "/text.pt2");
  const auto logits = [&](std::int64_t length) {
    const Tensor ones = kiln::ones({2, length}, {.dtype = kiln::int64});
    return model({ones, ones})[0].detach();
  };
  constexpr int lengths = 40;
  std::vector<std::vector<double>> expected;
  expected.reserve(lengths);
  for (int i = 0; i < lengths; ++i) expected.push_back(logits(2 + i).to_vector<double>());
  in_threads(8, [&](int thread) {
    const kiln::NoGradGuard scheduled;
    for (int i = thread * 4; i < thread * 4 + 12; ++i) require_near(logits(2 + i), expected[i], "the model");
  });
}

void check_in_child(void (*work)()) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(100);
    work();
    _exit(0);
  }
  int status = -1;
  require(waitpid(child, &status, 0) == child && status == 0, "the forked child");
}

void fork_after_threads() {
  kiln::set_num_threads(2);
  small(1 << 20);
  check_in_child([] { small(1 << 20); });
  small(1 << 20);
}

/// The child needs the kernel that a thread of its parent is in the middle of compiling.
void fork_while_compiling() {
  const std::jthread compiling([] { small(); });
  std::cin.get();
  check_in_child([] { small(); });
}

void use_decimal_comma() {
  struct Comma : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
    char do_thousands_sep() const override { return '.'; }
    std::string do_grouping() const override { return "\1"; }
  };
  std::locale::global(std::locale(std::locale::classic(), new Comma));
  std::setlocale(LC_ALL, "");
  std::cout << "point " << std::localeconv()->decimal_point << '\n';
  std::ostringstream text;
  text << ramp({2}).sigmoid();
  require(text.str() == "tensor([0.2689, 0.2942])", text.str());
}

void keep_tensor_past_main() {
  static struct Survivor {
    ~Survivor() { std::cout << "after main " << (tensor + tensor).to_vector<float>().at(0) << '\n'; }
    Tensor tensor;
  } survivor;
  survivor.tensor = ramp({100000});
}

long peak_kilobytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

void million_shapes() {
  const Tensor source = ramp({1 << 19});
  std::vector<Tensor> kept(16);
  long early = 0;
  std::uint32_t random = 1;
  for (int step = 0; step < 1'000'000; ++step) {
    random = random * 1664525 + 1013904223;
    const std::int64_t size = 2 + (random >> 8) % (step % 500 == 0 ? 500'000 : 2000);
    kept[random >> 28] = source.narrow(0, 0, size) * 2.0;
    if (step == 200'000) early = peak_kilobytes();
  }
  std::cout << "growth_kilobytes " << peak_kilobytes() - early << '\n';
  std::cout << "reserved_kilobytes " << kiln::memory_stats().peak_reserved_bytes / 1024 << '\n';
}

void absurd_sizes() {
  for (const int bits : {44, 50, 56}) {
    try {
      kiln::empty({std::int64_t{1} << bits});
      require(false, "an absurd size was granted");
    } catch (const kiln::OutOfMemoryError& error) {
      std::cout << error.what() << '\n';
    }
  }
}

void load_bundle_from_stdin() {
  std::ostringstream bytes;
  bytes << std::cin.rdbuf();
  const std::string copy = bytes.str();
  kiln::load_bundle(std::as_bytes(std::span(copy)));
}

void print_stats() {
  const kiln::KernelStats stats = kiln::kernel_stats();
  std::cout << "compiled=" << stats.compiled << " disk=" << stats.from_disk << " bundle=" << stats.from_bundle
            << " fallbacks=" << stats.general_fallbacks << std::endl;
}

void pause_for_the_test() {
  std::cout << "paused" << std::endl;
  std::cin.get();
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> steps{
      {"small", [] { small(); }},
      {"model",
       [] {
         model(ramp({4, 6}));
       }},
      {"empty-model", [] { model(ramp({0})); }},
      {"other-shapes", model_at_other_shapes},
      {"transposed",
       [] {
         ramp({70, 90}).t() + ramp({90, 70});
       }},
      {"statistics", statistics},
      {"attention", attention},
      {"optimizers", optimizers},
      {"clipped-step", [] { clipped_step(3, 1, 2); }},
      {"other-clipped-step", [] { clipped_step(9000, 2, 3); }},
      {"raw-cuda", raw_cuda_kernel},
      {"many", many_kernels},
      {"threads", threads},
      {"small-graph", small_graph},
      {"layers", [] { layers(false, 3); }},
      {"layers-graph", [] { layers(true, 3); }},
      {"longer-layers-graph", [] { layers(true, 70); }},
      {"shared-model", threads_share_a_model},
      {"fork", fork_after_threads},
      {"fork-while-compiling", fork_while_compiling},
      {"ignore-sigchld", [] { std::signal(SIGCHLD, SIG_IGN); }},
      {"decimal-comma", use_decimal_comma},
      {"past-main", keep_tensor_past_main},
      {"million", million_shapes},
      {"absurd", absurd_sizes},
      {"bundle-from-stdin", load_bundle_from_stdin},
      {"preload", [] { kiln::preload(); }},
      {"stats", print_stats},
      {"pause", pause_for_the_test},
  };
  try {
    for (int i = 1; i < argc; ++i) steps.at(argv[i])();
  } catch (const kiln::Error& error) {
    std::cerr << error.what() << '\n';
    return 3;
  }
  print_stats();
}
