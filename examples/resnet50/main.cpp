#include <kiln/settings.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cstdio>
#include <iostream>

#include "common/choose_device.h"
#include "common/join_ranks.h"
#include "resnet50/commands.h"

namespace kiln::resnet50 {
namespace {

const CLI::Range positive(1, 1 << 20);

struct Machine {
  std::string device;
  int threads = 0;
};

void add_machine_options(CLI::App& command, Machine& machine) {
  command.add_option("--device", machine.device,
                     "cpu, cuda, cuda:N or auto; by default KILN_DEVICE, else auto");
  command.add_option("--threads", machine.threads, "For the CPU; by default one for each core")
      ->check(positive);
}

CLI::Option* add_dtype_option(CLI::App& command, DType& dtype) {
  const auto choose = [&dtype](const std::string& name) {
    dtype = name == "float16" ? float16 : name == "bfloat16" ? bfloat16 : float32;
  };
  return command
      .add_option_function<std::string>("--dtype", choose, "What inference computes in; float32 by default")
      ->check(CLI::IsMember({"float32", "float16", "bfloat16"}));
}

CLI::App& add_classify(CLI::App& app, ClassifyOptions& options) {
  CLI::App& command = *app.add_subcommand("classify", "Print each photo's five likeliest classes");
  command.add_option("PHOTO", options.photos, "JPEG, PNG, WebP, BMP or GIF")->required();
  command.add_option(
      "--weights", options.weights,
      "A .safetensors file with torchvision's names; by default timm/resnet50.a1_in1k, downloaded once");
  command.add_option("--classes", options.classes,
                     "A JSON file with an \"id2label\"; by default ImageNet's names");
  add_dtype_option(command, options.dtype);
  return command;
}

CLI::App& add_speed(CLI::App& app, SpeedOptions& options) {
  CLI::App& command = *app.add_subcommand("speed", "Time the training step, or inference");
  command.add_option("--batch", options.batches, "Batch sizes; by default 16,8,4,2,1, or 1 with --inference")
      ->delimiter(',')
      ->check(positive);
  command.add_option("--iterations", options.iterations, "Timed runs at each size")
      ->capture_default_str()
      ->check(positive);
  command.add_option("--warmups", options.warmups, "Runs before those")
      ->capture_default_str()
      ->check(CLI::Range(0, 1 << 20));
  command.add_option("--size", options.workload.size, "The images' height and width")
      ->capture_default_str()
      ->check(positive);
  CLI::Option* graph =
      command.add_flag("--graph", options.workload.graph, "Capture the work once, and replay it");
  CLI::Option* inference = command.add_flag("--inference", options.inference,
                                            "Latency from a uint8 frame on the device to the top five");
  add_dtype_option(command, options.workload.dtype)->needs(inference);
  const auto choose_autocast = [&options](const std::string& name) {
    options.workload.autocast = parse_dtype(name);
  };
  command
      .add_option_function<std::string>("--autocast", choose_autocast,
                                        "Train in mixed precision; float16 also scales the gradients")
      ->check(CLI::IsMember({"bfloat16", "float16"}))
      ->excludes(inference);
  command.add_flag("--ddp")
      ->description("Average the gradients over the ranks of mpirun, each with a batch of its own")
      ->excludes(graph)
      ->excludes(inference);
  return command;
}

int run(int argc, char** argv) {
  CLI::App app("ResNet-50 on kiln: classifies photos, and times training and inference.", "kiln-resnet50");
  app.require_subcommand(1);
  Machine machine;
  ClassifyOptions classify_options;
  SpeedOptions speed_options;
  add_machine_options(add_classify(app, classify_options), machine);
  add_machine_options(add_speed(app, speed_options), machine);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (machine.threads != 0) set_num_threads(machine.threads);
  if (app.get_subcommand("speed")->count("--ddp") != 0) {
    speed_options.ranks = examples::join_ranks(machine.device);
  } else {
    examples::choose_device(machine.device);
  }
  const int status = app.got_subcommand("classify") ? classify(classify_options) : speed(speed_options);
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    throw std::runtime_error("cannot write the output");
  return status;
}

}  // namespace
}  // namespace kiln::resnet50

int main(int argc, char** argv) {
  try {
    return kiln::resnet50::run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "kiln-resnet50: " << error.what() << '\n';
    return 1;
  }
}
