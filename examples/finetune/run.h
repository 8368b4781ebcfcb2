#pragma once

#include <cstdint>

#include "finetune/settings.h"

namespace finetune {

enum class Outcome : std::uint8_t { finished, stopped };

/// Trains from the checkpoint, if there is one, until the last epoch ends or a stop is requested. Under
/// mpirun, every rank calls it and gets the same outcome.
Outcome run(const Settings& settings);

}  // namespace finetune
