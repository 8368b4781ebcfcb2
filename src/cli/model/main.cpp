// kiln-model: describes, runs and times a model that PyTorch has exported.

#include <CLI/CLI.hpp>
#include <cstdlib>
#include <iostream>

#include "cli/model/commands.h"
#include "kiln/settings.h"

namespace {

struct Settings {
  std::string device;
  std::string dtype;
  std::string weights;
  int threads = 0;

  void add_to(CLI::App& command) {
    command.add_option("--device", device,
                       "cpu, cuda, cuda:N or auto; the default is KILN_DEVICE, else auto");
    command.add_option("--dtype", dtype, "For products, convolutions and attention, and their weights")
        ->check(CLI::IsMember({"float16", "bfloat16", "float32", "float64"}));
    command.add_option("--weights", weights, "Convert the weights of products and embeddings")
        ->check(CLI::IsMember({"int8"}));
    command.add_option("--threads", threads, "On the CPU; the default is every core")
        ->check(CLI::Range(1, 4096));
  }

  kiln::ModelOptions apply() const {
    const char* variable = std::getenv("KILN_DEVICE");
    if (!device.empty() || variable == nullptr || *variable == '\0')
      kiln::set_default_device(device.empty() ? "auto" : device);
    if (threads > 0) kiln::set_num_threads(threads);
    kiln::ModelOptions options;
    for (const kiln::DType each : kiln::all_dtypes) {
      if (kiln::to_string(each) == dtype) options.dtype = each;
      if (kiln::to_string(each) == weights) options.weights = each;
    }
    return options;
  }
};

int run(int argc, char** argv) {
  namespace cli = kiln::cli;
  CLI::App app("Describes, runs and times a model that torch.export.save has written.", "kiln-model");
  app.set_version_flag("--version", "kiln-model " KILN_VERSION);
  app.require_subcommand(0, 1);

  CLI::App* info =
      app.add_subcommand("info", "Its inputs, outputs, weights and operations; fails if kiln lacks any");
  CLI::App* run = app.add_subcommand("run", "Run it once, and print or save the outputs");
  CLI::App* speed = app.add_subcommand("speed", "Time it, and show the peak memory");
  cli::ModelArguments arguments;
  Settings settings;
  for (CLI::App* command : {info, run, speed}) {
    command->add_option("model", arguments.model, "A .pt2 file")->required();
    if (command != info)
      command->add_option("inputs", arguments.inputs,
                          "Files of named tensors (.safetensors, .npz), or NAME=FILE.npy");
    settings.add_to(*command);
  }
  std::string output;
  run->add_option("-o,--output", output, "A .safetensors file, or for one output a .npy file");
  cli::Timing timing;
  speed->add_option("--iterations", timing.iterations, "The calls to time; by default, those of two seconds")
      ->check(CLI::Range(1, 100'000'000));
  speed->add_flag("--profile", timing.profiles, "Also show each kernel's time, share and rate");
  speed->add_option("--trace", timing.trace, "Write a JSON file of the kernels' times, for Perfetto");

  CLI11_PARSE(app, argc, argv);
  if (*info) return cli::describe_model(arguments.model);
  if (!*run && !*speed) {
    std::cerr << app.help();
    return 2;
  }
  arguments.options = settings.apply();
  return *run ? cli::run_model(arguments, output) : cli::time_model(arguments, timing);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "kiln-model: " << error.what() << '\n';
    return 1;
  }
}
