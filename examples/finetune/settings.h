#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace finetune {

/// The command line. main.cpp says what each means.
struct Settings {
  std::string folder;
  std::string checkpoint;
  std::string output;
  std::string device;

  // These decide the weights, so a resumed run must repeat them.
  std::int64_t epochs = 2;
  std::int64_t batch = 32;
  double lr = 1e-4;
  double weight_decay = 0.01;
  double warmup = 0.1;
  double clip = 1;
  std::uint32_t seed = 0;
  std::string autocast = "off";

  double save_every = 60;
  std::optional<std::int64_t> stop_after;
  bool restart = false;
  bool eager = false;
};

}  // namespace finetune
