#pragma once

#include <kiln/distributed.h>
#include <kiln/model.h>

#include <cstdint>
#include <vector>

#include "finetune/data.h"

namespace finetune {

struct Score {
  double loss = 0;
  /// Between 0 and 1.
  double accuracy = 0;
};

/// Over all the examples, once each. The ranks take the batches in turns, and all get the result.
Score score(const kiln::Model& model, const Dataset& data, std::int64_t batch_size,
            const kiln::distributed::ProcessGroup& group);

std::vector<double> sum_over_ranks(const std::vector<double>& values,
                                   const kiln::distributed::ProcessGroup& group);

}  // namespace finetune
