// gpt_worker THREADS eager|captured [FILE]: kiln's side of the GPT's rows in gpt_compare.py. It saves its
// first weights and its text in FILE, prints the seconds of its first step, capture included, and then serves
// steps.

#include <kiln/graph.h>

#include <stdexcept>

#include "gpt_model.h"
#include "step_server.h"

int main(int argc, char** argv) try {
  namespace gpt = benchmark::gpt;
  const std::string mode = argc > 2 ? argv[2] : "";
  if (argc > 4 || (mode != "eager" && mode != "captured"))
    throw std::runtime_error("usage: gpt_worker THREADS eager|captured [FILE]");
  kiln::set_num_threads(std::stoi(argv[1]));
  kiln::set_default_device(kiln::Device());
  kiln::manual_seed(1);
  gpt::Trainer trainer;
  // Too many to learn by heart, which would shrink the gradients to subnormal numbers and slow the step.
  constexpr std::int64_t batches = 512;
  const kiln::Tensor text = kiln::randint(gpt::vocabulary, {batches, gpt::batch, gpt::context + 1});
  if (argc == 4) {
    kiln::NamedTensors state = trainer.model.state_dict();
    state.insert_or_assign("text", text);
    kiln::save(state, argv[3]);
  }

  kiln::Graph graph;
  std::int64_t steps = 0;
  const auto step = [&] {
    trainer.feed(text[steps++ % batches]);
    if (mode == "eager") return trainer.step();
    if (!graph.defined()) graph = kiln::Graph([&] { trainer.step(); });
    graph.replay();
  };
  std::cout << benchmark::seconds_of(step) << std::endl;
  benchmark::serve_steps(step, [&] { return trainer.loss.item<double>(); });
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
