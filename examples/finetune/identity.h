#pragma once

#include <kiln/io.h>

#include <map>
#include <string>

#include "finetune/settings.h"

namespace finetune {

/// What a checkpoint must have in common with the run that resumes from it: the settings that decide the
/// weights, and hashes of the model and the training data. It is saved as one of the checkpoint's parts.
class Identity {
 public:
  explicit Identity(const Settings& settings);

  kiln::NamedTensors state_dict() const;
  /// Loads nothing, but throws std::runtime_error with the first difference.
  void load_state_dict(const kiln::NamedTensors& state);

 private:
  /// Such as {"--lr", "0.001"}.
  std::map<std::string, std::string> facts_;
};

}  // namespace finetune
