#include <fmt/core.h>
#include <kiln/kiln.h>

#include <cstdio>
#include <fstream>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "common/image.h"
#include "resnet50/commands.h"
#include "resnet50/crop.h"
#include "resnet50/hub.h"

namespace kiln::resnet50 {
namespace {

using Names = std::vector<std::string>;

/// It has as many classes as the file's last layer.
ResNet50 load_model(const std::string& path) {
  NamedTensors state = load_safetensors(path, {.device = Device()});
  ResNet50 model(state.contains("fc.bias") ? state["fc.bias"].numel() : 1000);
  // Older files lack the counters, which inference does not need.
  for (const auto& [name, buffer] : model.named_buffers()) {
    if (name.ends_with(".num_batches_tracked")) state.insert_or_assign(name, buffer);
  }
  model.load_state_dict(state);
  return model;
}

ResNet50 download_model() {
  try {
    return load_model(hub_file("timm/resnet50.a1_in1k", "model.safetensors", load_model));
  } catch (const std::exception& error) {
    throw std::runtime_error(fmt::format("{}; or give a file with --weights", error.what()));
  }
}

/// From a configuration of Hugging Face's, whose `id2label` maps each class's number to its name.
Names read_names(const std::string& path) {
  std::ifstream file(path);
  if (!file) throw std::runtime_error("cannot open " + path);
  try {
    const nlohmann::json labels = nlohmann::json::parse(file).at("id2label");
    Names names;
    while (names.size() < labels.size()) names.push_back(labels.at(std::to_string(names.size())));
    return names;
  } catch (const nlohmann::json::exception& error) {
    throw std::runtime_error(
        fmt::format("{} does not list the classes under \"id2label\": {}", path, error.what()));
  }
}

/// Empty where they cannot be had, since the classes' numbers are still of use.
Names class_names(const std::string& path, std::size_t count) {
  if (!path.empty()) {
    Names names = read_names(path);
    if (names.size() == count) return names;
    throw std::runtime_error(
        fmt::format("{} names {} classes, but the model has {}", path, names.size(), count));
  }
  constexpr std::size_t imagenet_classes = 1000;
  if (count != imagenet_classes) return {};
  try {
    return read_names(hub_file("microsoft/resnet-50", "config.json", read_names));
  } catch (const std::exception& error) {
    fmt::print(stderr, "kiln-resnet50: {}; classes are shown by number unless --classes names them\n",
               error.what());
    return {};
  }
}

}  // namespace

int classify(const ClassifyOptions& options) {
  // The photos come first, so that a mistyped name does not wait for a download.
  std::vector<std::pair<std::string, Tensor>> crops;
  for (const std::string& path : options.photos) {
    try {
      crops.emplace_back(path, central_crop(examples::read_image(path)));
    } catch (const std::runtime_error& error) {
      fmt::print(stderr, "kiln-resnet50: {}\n", error.what());
    }
  }
  if (crops.empty()) return 1;

  const ResNet50 model = options.weights.empty() ? download_model() : load_model(options.weights);
  const Names names = class_names(options.classes, model.fc.bias.numel());
  const FoldedResNet50 folded(model, options.dtype);
  for (const auto& [path, crop] : crops) {
    const Prediction top = to_host(folded.top_five(crop.to(default_device()).unsqueeze(0)));
    fmt::print("{}\n", path);
    for (std::size_t i = 0; i < top.classes.size(); ++i) {
      const auto number = static_cast<std::size_t>(top.classes[i]);
      fmt::print("  {:5.1f}%  {}\n", 100 * top.probabilities[i],
                 number < names.size() ? names[number] : fmt::format("class {}", number));
    }
  }
  return crops.size() == options.photos.size() ? 0 : 1;
}

}  // namespace kiln::resnet50
