// A manifest must stand for every kernel that its fused functions can need.

#include <doctest/doctest.h>

#include <set>

#include "cache/file.h"
#include "kiln/kiln.h"
#include "launch/warm/catalogue.h"
#include "scratch.h"

namespace kiln::test {
namespace {

std::string manifest_of(const std::function<void()>& work) {
  const Scratch scratch;
  const std::string path = scratch.path + "/manifest";
  record_manifest(path);
  work();
  record_manifest("");
  return cache::read_file(path).value_or("");
}

/// The kernels in a bundle from that manifest, whatever their variants.
std::set<std::string> bundled_from(const std::string& text) {
  launch::Manifest manifest;
  manifest.add_text(text, "manifest");
  std::set<std::string> kernels;
  for (const launch::KernelChoice& choice : launch::kernels_for(manifest, jit::Platform::cuda))
    kernels.insert(to_string(launch::manifest_entry(*choice.definition, choice.signature)));
  return kernels;
}

/// Runs a function of two tensors, the second of that shape.
std::string record_call(const FusedFunction& function, const Dims& shape, bool with_gradients) {
  const TensorOptions options{.device = "cpu", .requires_grad = with_gradients};
  const Tensor x = ones({2, 3}, options);
  const Tensor y = ones(shape, options);
  return manifest_of([&] {
    const std::vector<Tensor> results = function({x, y});
    if (with_gradients) autograd::grad(results, {x, y}, {ones_like(results[0]), ones_like(results[1])});
  });
}

const FusedFunction::Body uneven = [](const std::vector<Symbol>& in) {
  return std::vector{in[0] * in[1], in[1].neg()};
};

TEST_CASE("a fused function's bundle is the same whether its results had one shape or not") {
  const FusedFunction function(2, uneven);
  for (const bool with_gradients : {false, true}) {
    CHECK(bundled_from(record_call(function, {2, 3}, with_gradients)) ==
          bundled_from(record_call(function, {3}, with_gradients)));
  }
}

TEST_CASE("a fused function's bundle is the same whether a reduction's sequel could join it or not") {
  const FusedFunction function(
      2, [](const std::vector<Symbol>& in) { return std::vector{in[0].sum(1) * in[1]}; });
  CHECK(bundled_from(record_call(function, {2}, false)) ==
        bundled_from(record_call(function, {4, 2}, false)));
}

TEST_CASE("a manifest of 0.2.0 stands for the kernels that a fused function needs at any shape") {
  const std::set<std::string> old = bundled_from(
      "fuse \"in; in; mul 0 1; neg 1; return 2; return 3\"(float32, float32) -> float32, float32\n"
      "fuse.backward \"in; in; mul 0 1; neg 1; return 2; return 3\"(float32, float32, float32, float32) -> "
      "float32, float32 with 0, 3, 3\n");
  CHECK(old == bundled_from(record_call(FusedFunction(2, uneven), {3}, true)));
}

}  // namespace
}  // namespace kiln::test
