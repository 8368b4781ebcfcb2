// Fine-tunes a classifier that PyTorch has exported, and saves weights that PyTorch loads. export.py makes
// the folder that it reads. See docs/finetune.md.

#include <fmt/core.h>
#include <sysexits.h>

#include <CLI/CLI.hpp>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <fstream>
#include <set>
#include <stdexcept>
#include <string>

#include "finetune/run.h"
#include "finetune/settings.h"
#include "finetune/stop.h"

namespace finetune {
namespace {

void add_options(CLI::App& app, Settings& settings) {
  const CLI::Range count(1, 1'000'000);
  // CLI::Range would let NaN through.
  const auto at_most = [](double most) {
    return [most](const std::string& text) {
      const double value = std::strtod(text.c_str(), nullptr);
      return value >= 0 && value <= most ? "" : fmt::format("{} is not between 0 and {}", text, most);
    };
  };
  app.option_defaults()->always_capture_default();
  app.add_option("folder", settings.folder,
                 "What export.py wrote. Its settings.toml overrides these defaults")
      ->required()
      ->check(CLI::ExistingDirectory);
  app.add_option("--output", settings.output, "The weights at the end; FOLDER/tuned.safetensors");
  app.add_option("--checkpoint", settings.checkpoint, "Read if it exists; FOLDER/checkpoint.safetensors");
  app.add_flag("--restart", settings.restart, "Ignore the checkpoint, and overwrite it");
  app.add_option("--save-every", settings.save_every, "Seconds between checkpoints")->check(at_most(1e9));
  app.add_option("--stop-after", settings.stop_after, "Stop as Ctrl-C does, after this many more steps")
      ->check(count);
  app.add_option("--epochs", settings.epochs, "Passes over the data")->check(count);
  app.add_option("--batch", settings.batch, "The most examples in a step, over all ranks")->check(count);
  app.add_option("--lr", settings.lr, "The peak learning rate")->check(at_most(1e30));
  app.add_option("--weight-decay", settings.weight_decay, "AdamW's")->check(at_most(1e30));
  app.add_option("--warmup", settings.warmup, "The share of the steps in which the rate rises")
      ->check(at_most(1));
  app.add_option("--clip", settings.clip, "The largest norm of the gradients; 0 for no limit")
      ->check(at_most(1e30));
  app.add_option("--seed", settings.seed, "For the order of the examples, and for dropout");
  app.add_option("--autocast", settings.autocast, "Mixed precision")
      ->check(CLI::IsMember({"off", "bfloat16", "float16"}));
  app.add_flag("--eager", settings.eager, "Capture no graph, for a model whose sizes depend on its data");
  app.add_option("--device", settings.device, "cpu, cuda, cuda:N or auto; by default KILN_DEVICE, else auto");
}

/// A slip on the command line should destroy no data, nor show only when the training is over.
void check_destinations(const Settings& settings) {
  namespace fs = std::filesystem;
  std::set<fs::path> taken;
  for (const char* name : {"train.pt2", "eval.pt2", "train.safetensors", "eval.safetensors"})
    taken.insert(fs::weakly_canonical(fs::absolute(settings.folder) / name));
  for (const std::string& path : {settings.checkpoint, settings.output}) {
    if (!path.ends_with(".safetensors")) throw std::runtime_error("'" + path + "' must end in .safetensors");
    if (!taken.insert(fs::weakly_canonical(fs::absolute(path))).second)
      throw std::runtime_error("writing '" + path + "' would overwrite another of this run's files");
    fs::create_directories(fs::absolute(path).parent_path());
  }
}

int parse_and_run(int argc, char** argv) {
  Settings settings;
  CLI::App app("Fine-tunes an exported classifier. Ctrl-C stops it, and the same command resumes.");
  add_options(app, settings);
  app.allow_config_extras(false);
  CLI11_PARSE(app, argc, argv);
  const std::string defaults = settings.folder + "/settings.toml";
  try {
    if (std::ifstream file(defaults); file) app.parse_from_stream(file);
  } catch (const CLI::ParseError& error) {
    throw std::runtime_error(defaults + ": " + error.what());
  }
  if (settings.output.empty()) settings.output = settings.folder + "/tuned.safetensors";
  if (settings.checkpoint.empty()) settings.checkpoint = settings.folder + "/checkpoint.safetensors";
  check_destinations(settings);

  catch_stop_signals();
  return run(settings) == Outcome::finished ? EX_OK : EX_TEMPFAIL;
}

}  // namespace
}  // namespace finetune

int main(int argc, char** argv) {
  try {
    return finetune::parse_and_run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "kiln-finetune: %s\n", error.what());
    return 1;
  }
}
