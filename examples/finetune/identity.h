#pragma once

// What a checkpoint must have in common with the run that resumes from it.

#include <kiln/io.h>

#include <map>
#include <string>

#include "finetune/settings.h"

namespace finetune {

/// Such as {"--lr", "0.001"}.
using Identity = std::map<std::string, std::string>;

/// The settings that decide the weights, and hashes of the model and the training data.
Identity identify(const Settings& settings);

void add_identity(const Identity& identity, kiln::NamedTensors& checkpoint);
/// Throws std::runtime_error, which names the first difference.
void check_identity(const Identity& identity, const kiln::NamedTensors& checkpoint);

}  // namespace finetune
