#include "finetune/score.h"

#include <kiln/kiln.h>
#include <kiln/nn.h>

#include <algorithm>
#include <numeric>
#include <vector>

namespace finetune {

Score score(const kiln::Model& model, const Dataset& data, std::int64_t batch_size,
            const kiln::distributed::ProcessGroup& group) {
  const kiln::NoGradGuard no_grad;
  double loss = 0;
  double right = 0;
  for (std::int64_t first = batch_size * group.rank(); first < data.size();
       first += batch_size * group.size()) {
    std::vector<std::int64_t> rows(std::min(batch_size, data.size() - first));
    std::iota(rows.begin(), rows.end(), first);
    const Batch batch = data.batch(rows);
    const kiln::Tensor logits = model(batch.inputs)[0];
    loss += kiln::cross_entropy(logits, batch.labels).item<double>() * static_cast<double>(rows.size());
    right += (logits.argmax(1) == batch.labels).sum().item<double>();
  }
  const std::vector<double> sums = sum_over_ranks({loss, right}, group);
  const auto count = static_cast<double>(data.size());
  return {.loss = sums[0] / count, .accuracy = sums[1] / count};
}

std::vector<double> sum_over_ranks(const std::vector<double>& values,
                                   const kiln::distributed::ProcessGroup& group) {
  return group.all_reduce(kiln::tensor(values, {.dtype = kiln::float64, .device = "cpu"}))
      .to_vector<double>();
}

}  // namespace finetune
