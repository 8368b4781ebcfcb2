// A card on which attention's tensor-core kernel is wrong.

#include <kiln/kiln.h>
#include <unistd.h>

#include <cstdio>
#include <functional>
#include <string>
#include <vector>

#include "simulator/selftest/harness.h"

namespace kiln::test {
namespace {

std::string errors_of(const std::function<void()>& work) {
  std::FILE* file = std::tmpfile();
  const int own = dup(STDERR_FILENO);
  dup2(fileno(file), STDERR_FILENO);
  work();
  dup2(own, STDERR_FILENO);
  close(own);
  std::string text(4096, '\0');
  std::rewind(file);
  text.resize(std::fread(text.data(), 1, text.size(), file));
  std::fclose(file);
  return text;
}

TEST_CASE(
    "a tensor-core kernel that is wrong gives way to the plain one, also when first used in a capture") {
  const auto attend_on = [](const char* device) {
    const Tensor x = tensor({{1.0, 0.0}, {0.0, 2.0}}, {.dtype = float16, .device = Device(device)});
    return [x] { return scaled_dot_product_attention(x, x, x); };
  };
  const LaunchTrace trace;
  std::vector<float> expected;
  CHECK(errors_of([&] { expected = attend_on("cuda:0")().cpu().to_vector<float>(); }).empty());
  const std::string name = kiln_sim_last_kernel();
  const auto last_attention = [&] {
    LaunchRecord last;
    for (const LaunchRecord& record : trace.records())
      last = record.recipe.starts_with("attention") ? record : last;
    return last;
  };
  const LaunchRecord sound = last_attention();
  REQUIRE(sound.recipe.find("tensor cores") != std::string::npos);

  // The second GPU has not tried the kernel. There it leaves out its transposition.
  std::string ptx = sound.ptx("sm_90");
  CHECK(ptx.find("mma.sync") != std::string::npos);
  for (std::size_t at = 0; (at = ptx.find(".trans")) != std::string::npos;) ptx.erase(at, 6);
  const std::size_t start = ptx.find(".entry ") + 7;
  const std::string entry = ptx.substr(start, ptx.find('(', start) - start);
  CUcontext second = nullptr;
  OK(cuDevicePrimaryCtxRetain(&second, 1));
  OK(cuCtxSetCurrent(second));
  CUmodule module = nullptr;
  CUfunction faulty = nullptr;
  OK(cuModuleLoadData(&module, ptx.c_str()));
  OK(cuModuleGetFunction(&faulty, module, entry.c_str()));
  OK(kiln_sim_replace_kernels(name.c_str(), faulty));

  const auto attend = attend_on("cuda:1");
  Tensor result;
  Graph graph;
  const std::string warning =
      errors_of([&] { graph = Graph([&] { result = attend(); }, {.device = Device("cuda:1")}); });
  CHECK(warning.find("differs from the plain kernel on cuda:1") != std::string::npos);
  CHECK(graph.size() == 1);
  graph.replay();
  const std::vector<float> actual = result.cpu().to_vector<float>();
  for (std::size_t i = 0; i < expected.size(); ++i)
    CHECK(actual[i] == doctest::Approx(expected[i]).epsilon(2e-3));
  CHECK(errors_of(attend).empty());
  CHECK(last_attention().recipe.find("tensor cores") == std::string::npos);
  OK(kiln_sim_replace_kernels("", nullptr));
}

}  // namespace
}  // namespace kiln::test
