// model_worker THREADS MODEL INPUTS: kiln's side of models_compare.py. For each line "time N" it prints the
// seconds of N calls of the model; for "direct N", of the calls that the chain of models_subjects.py is, made
// from C++; and for "first N", how much longer the first call on N tokens takes than the second.

#include <kiln/kiln.h>

#include <chrono>
#include <iostream>
#include <string>
#include <vector>

namespace {

constexpr int chain_links = 200;

kiln::Tensor chain(kiln::Tensor x) {
  for (int link = 0; link < chain_links; ++link)
    x = (x + x).mul(0.5).transpose(1, 2).relu().view({x.size(0), 4, 4});
  return x;
}

template <class Work>
double seconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double cost_of_new_length(const kiln::Model& model, const kiln::NamedTensors& inputs, int length) {
  std::vector<kiln::Tensor> shorter;
  for (const kiln::TensorSpec& spec : model.inputs())
    shorter.push_back(inputs[spec.name].narrow(1, 0, length).clone());
  const double first = seconds_of([&] { model(shorter); });
  return first - seconds_of([&] { model(shorter); });
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) throw std::runtime_error("usage: model_worker THREADS MODEL INPUTS");
  kiln::set_num_threads(std::stoi(argv[1]));
  kiln::set_default_device(kiln::Device());
  const kiln::Model model = kiln::load_model(argv[2]);
  const kiln::NamedTensors inputs = kiln::load_safetensors(argv[3]);
  const kiln::NoGradGuard no_grad;
  model(inputs);
  std::cout << kiln::describe(kiln::Device()) << std::endl;

  std::string command;
  for (int count = 0; std::cin >> command >> count;) {
    const auto repeat = [&] {
      for (int i = 0; i < count; ++i) command == "direct" ? chain(inputs["x"]) : model(inputs)[0];
    };
    std::cout << (command == "first" ? cost_of_new_length(model, inputs, count) : seconds_of(repeat))
              << std::endl;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
