#include <fmt/core.h>

#include "cli/model/commands.h"

namespace kiln::cli {
namespace {

void print_specs(std::string_view heading, const std::vector<TensorSpec>& specs) {
  fmt::print("{}:\n", heading);
  for (const TensorSpec& spec : specs) fmt::print("  {}\n", to_string(spec));
}

void print_weights(std::string_view heading, const std::vector<TensorSpec>& specs) {
  if (specs.empty()) return;
  double elements = 0;
  double bytes = 0;
  for (const TensorSpec& spec : specs) {
    double count = 1;
    for (const std::int64_t size : spec.sizes) count *= static_cast<double>(size);
    elements += count;
    bytes += count * element_size(spec.dtype);
  }
  print_specs(fmt::format("{} ({} tensors, {:.0f} elements, {:.1f} MB)", heading, specs.size(), elements,
                          bytes / 1e6),
              specs);
}

}  // namespace

int describe_model(const std::string& path) {
  const ModelInfo info = inspect_model(path);
  fmt::print("exported by PyTorch {}, in {} mode\n", info.torch_version,
             info.is_training ? "training" : "eval");
  print_specs("inputs", info.inputs);
  print_specs("outputs", info.outputs);
  print_weights("parameters", info.parameters);
  print_weights("buffers", info.buffers);
  fmt::print("operations:\n");
  for (const auto& [name, count] : info.operations) fmt::print("  {:>6}  {}\n", count, name);
  if (info.missing.empty()) return 0;
  fmt::print("kiln cannot run this model, because it lacks:\n");
  for (const std::string& each : info.missing) fmt::print("  {}\n", each);
  return 1;
}

}  // namespace kiln::cli
