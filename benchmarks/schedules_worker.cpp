// schedules_worker MODEL.pt2|gpt FILE: kiln's side of schedules_gpu.py, on the GPU. FILE holds the inputs,
// and the result to expect from a model or the first weights of the GPT. Its fingerprint is the model's
// relative error, or the GPT's loss.

#include <kiln/graph.h>

#include <stdexcept>

#include "gpt_model.h"
#include "step_server.h"

namespace {

void serve_model(const std::string& path, const kiln::NamedTensors& file) {
  const kiln::Model model = kiln::load_model(path);
  const kiln::Tensor ids = file["ids"].cuda();
  const kiln::Tensor mask = file["mask"].cuda();
  const kiln::Tensor expected = file["expected"];
  const kiln::NoGradGuard no_grad;
  kiln::Tensor states;
  benchmark::serve_steps(
      [&] {
        states = model({ids, mask})[0];
      },
      [&] { return ((states.cpu() - expected.cpu()).norm() / expected.cpu().norm()).item<double>(); });
}

void serve_gpt(const kiln::NamedTensors& file) {
  benchmark::gpt::Trainer trainer;
  trainer.model.load_state_dict(file, {.strict = false});
  trainer.inputs = file["inputs"].cuda();
  trainer.targets = file["targets"].cuda();
  const kiln::Graph graph([&] { trainer.step(); });
  benchmark::serve_steps([&] { graph.replay(); }, [&] { return trainer.loss.item<double>(); });
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw std::runtime_error("usage: schedules_worker MODEL.pt2|gpt FILE");
  kiln::set_default_device("cuda");
  const kiln::NamedTensors file = kiln::load_safetensors(argv[2]);
  std::cout << kiln::describe(kiln::default_device()) << std::endl;
  const std::string subject = argv[1];
  subject == "gpt" ? serve_gpt(file) : serve_model(subject, file);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
