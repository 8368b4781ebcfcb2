// kiln's side of resnet50_accuracy.py.
//
// Usage: resnet50_results WEIGHTS BATCH OUTPUT [PHOTO...]

#include <kiln/kiln.h>

#include <iostream>
#include <string>
#include <vector>

#include "common/image.h"
#include "resnet50/crop.h"
#include "resnet50/folded.h"

namespace {

using namespace kiln;

void write_results(const std::vector<std::string>& arguments) {
  resnet50::ResNet50 model;
  model.load(arguments.at(0));
  const NamedTensors batch = load_safetensors(arguments.at(1));
  model.eval();
  NamedTensors results{{"logits", model(batch["images"]).detach()},
                       {"folded logits", resnet50::FoldedResNet50(model).logits(batch["images"])}};
  for (std::size_t i = 3; i < arguments.size(); ++i)
    results.insert_or_assign("crop " + std::to_string(i - 3),
                             resnet50::central_crop(examples::read_image(arguments[i])));

  model.train();
  optim::SGD optimizer(model.parameters(), {.lr = batch["lr"].item<double>(), .momentum = 0.9});
  const Tensor loss = cross_entropy(model(batch["images"]), batch["labels"]);
  loss.backward();
  optimizer.step();
  results.insert_or_assign("loss", loss.detach());
  for (const auto& [name, parameter] : model.named_parameters())
    results.insert_or_assign("gradient " + name, parameter.grad());
  for (const auto& [name, tensor] : model.state_dict()) results.insert_or_assign("state " + name, tensor);
  save(results, arguments.at(2));
}

}  // namespace

int main(int argc, char** argv) {
  try {
    write_results({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << "resnet50_results: " << error.what() << '\n';
    return 1;
  }
}
