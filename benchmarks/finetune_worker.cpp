// finetune_worker THREADS PRECISION SCRATCH FOLDER BATCH LR STEPS: kiln's side of finetune_compare.py. It
// serves the first STEPS steps of examples/finetune, and leaves its weights, batches and settings in SCRATCH
// for the peer.

#include <fmt/core.h>

#include <stdexcept>

#include "finetune/learner.h"
#include "step_server.h"

int main(int argc, char** argv) try {
  if (argc != 8)
    throw std::runtime_error("usage: finetune_worker THREADS PRECISION SCRATCH FOLDER BATCH LR STEPS");
  kiln::set_num_threads(std::stoi(argv[1]));
  kiln::set_default_device(kiln::Device());
  kiln::manual_seed(0);
  const std::string scratch = argv[3];
  finetune::Settings settings;
  const std::string precision = argv[2];
  if (precision.ends_with("16")) settings.autocast = precision;
  settings.folder = argv[4];
  settings.batch = std::stoi(argv[5]);
  settings.lr = std::stod(argv[6]);
  // The memory before the model is measured here.
  std::cout << "kiln" << std::endl;
  std::string go;
  std::getline(std::cin, go);

  const auto group = kiln::distributed::ProcessGroup::world();
  kiln::Model model = kiln::load_model(settings.folder + "/train.pt2");
  if (precision == "float64") model.to(kiln::float64);
  model.save(scratch + "/weights.safetensors");
  std::vector<finetune::Batch> batches;
  std::int64_t total = 0;
  {
    const finetune::Dataset data(settings.folder + "/train.safetensors", model);
    finetune::Dealer dealer(data.size(), settings.batch, settings.seed, group);
    kiln::NamedTensors tensors;
    for (int step = 0; step < std::stoi(argv[7]); ++step) {
      const finetune::Batch& batch = batches.emplace_back(data.batch(dealer.share(step).rows));
      tensors.insert_or_assign(fmt::format("{}.labels", step), batch.labels);
      for (std::size_t i = 0; i < batch.inputs.size(); ++i)
        tensors.insert_or_assign(fmt::format("{}.{}", step, model.inputs()[i].name), batch.inputs[i]);
    }
    total = std::max<std::int64_t>(settings.epochs * dealer.steps_per_epoch(), std::ssize(batches));
    const std::vector<double> numbers{settings.lr, settings.weight_decay, settings.warmup, settings.clip,
                                      static_cast<double>(total)};
    tensors.insert_or_assign("settings", kiln::tensor(numbers, {.dtype = kiln::float64}));
    kiln::save(tensors, scratch + "/batches.safetensors");
  }
  finetune::Learner learner(model, group, settings, total);
  std::cout << "ready" << std::endl;

  std::size_t step = 0;
  double loss = 0;
  benchmark::serve_steps([&] { loss = learner.step(batches.at(step++)); }, [&] { return loss; });
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
