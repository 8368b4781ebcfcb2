// Names what is in photos, with a vision transformer that export.py has exported from PyTorch.

#include <fmt/core.h>
#include <kiln/kiln.h>

#include <CLI/CLI.hpp>
#include <filesystem>
#include <fstream>

#include "common/choose_device.h"
#include "common/image.h"

namespace {

/// One a line, in the file beside the model.
std::vector<std::string> read_class_names(const std::string& model_path) {
  std::ifstream file(std::filesystem::path(model_path).replace_extension(".txt"));
  std::vector<std::string> names;
  for (std::string line; std::getline(file >> std::ws, line);)
    names.push_back(line.substr(0, line.find('\r')));
  return names;
}

/// As the model was trained: squeezed to its input's size, and scaled to lie between -1 and 1.
kiln::Tensor prepared(const kiln::Tensor& photo, const kiln::Dims& input_sizes) {
  const kiln::Tensor planes =
      photo.to(kiln::default_device()).permute({2, 0, 1}).unsqueeze(0).to(kiln::float32);
  const kiln::Dims size{input_sizes[2], input_sizes[3]};
  return kiln::interpolate(planes, {.size = size, .mode = "bilinear", .antialias = true}) / 127.5 - 1;
}

void classify(const kiln::Model& model, const std::vector<std::string>& names, const std::string& path) {
  const kiln::Tensor logits =
      model(prepared(kiln::examples::read_image(path), model.inputs()[0].sizes))[0][0];
  const auto [shares, classes] = logits.softmax(0).topk(std::min<std::int64_t>(5, logits.numel()));
  fmt::print("{}\n", path);
  for (std::int64_t i = 0; i < shares.numel(); ++i) {
    const auto number = classes[i].item<std::size_t>();
    fmt::print("  {:5.1f}%  {}\n", 100 * shares[i].item<double>(),
               number < names.size() ? names[number] : fmt::format("class {}", number));
  }
}

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app("Names what is in photos, with an exported vision transformer.", "vit");
  std::string model_path;
  std::string device;
  std::vector<std::string> photos;
  app.add_option("photos", photos, "Image files")->required()->check(CLI::ExistingFile);
  app.add_option("--model", model_path, "The .pt2 file that examples/vit/export.py writes")->required();
  app.add_option("--device", device, "cpu, cuda, cuda:N or auto");
  CLI11_PARSE(app, argc, argv);

  kiln::examples::choose_device(device);
  const kiln::Model model = kiln::load_model(model_path);
  if (model.inputs().size() != 1 || model.inputs()[0].sizes.size() != 4 || model.outputs().empty())
    throw std::runtime_error(model_path + " is no classifier of images: it takes " + model.extra_repr());
  const std::vector<std::string> names = read_class_names(model_path);
  const kiln::NoGradGuard no_grad;
  for (const std::string& path : photos) classify(model, names, path);
} catch (const std::exception& error) {
  fmt::print(stderr, "vit: {}\n", error.what());
  return 1;
}
