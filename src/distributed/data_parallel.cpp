#include "kiln/data_parallel.h"

#include <algorithm>

#include "distributed/reducer.h"
#include "kiln/extension.h"

namespace kiln::distributed {
namespace {

/// A line for each thing that must be the same on all ranks.
std::string outline(const nn::Module& module, const DataParallelOptions& options) {
  std::string text;
  const auto add = [&](std::string_view kind, const std::vector<std::pair<std::string, Tensor>>& tensors) {
    for (const auto& [name, tensor] : tensors) {
      text += fmt::format("{} '{}' ({} {} on {}{}{})\n", kind, name, to_string(tensor.dtype()),
                          to_string(tensor.shape()), tensor.is_cuda() ? "cuda" : "cpu",
                          travels_channels_last(tensor) ? ", channels-last" : "",
                          tensor.requires_grad() ? ", trained" : "");
    }
  };
  add("parameter", module.named_parameters());
  text += "no more parameters\n";
  add("buffer", module.named_buffers());
  text += "no more buffers\n";
  return text + fmt::format("broadcast_buffers={} and bucket_cap_mb={}\n", options.broadcast_buffers,
                            *options.bucket_cap_mb);
}

void require_same_outline(std::string_view first, std::string_view own, int rank) {
  if (own == first) return;
  const std::size_t common =
      std::mismatch(first.begin(), first.end(), own.begin(), own.end()).first - first.begin();
  const std::size_t start = first.substr(0, common).rfind('\n') + 1;
  const auto line = [&](std::string_view text) { return text.substr(start, text.find('\n', start) - start); };
  fail(wrapper_name, "the models differ: rank {} has {}, rank 0 has {}", rank, line(own), line(first));
}

}  // namespace

DataParallelBase::DataParallelBase(nn::Module& module, const ProcessGroup& group,
                                   const DataParallelOptions& given) {
  DataParallelOptions options = given;
  if (!options.bucket_cap_mb) options.bucket_cap_mb = group.device().is_cuda() ? 25 : 1;
  if (!(*options.bucket_cap_mb >= 0))
    fail(wrapper_name, "bucket_cap_mb must not be negative, got {}", *options.bucket_cap_mb);
  GroupState& state = GroupState::of(group);
  std::vector<Tensor> tensors = module.parameters();
  for (Tensor& buffer : module.buffers()) tensors.push_back(std::move(buffer));

  state.agree(wrapper_name, "the constructor of DistributedDataParallel");
  const std::string own = outline(module, options);
  const std::string first = state.broadcast_bytes(wrapper_name, own);
  state.share_failure(wrapper_name, [&] {
    require_same_outline(first, own, state.rank);
    for (const Tensor& tensor : tensors) state.check_device(wrapper_name, tensor.device());
  });

  reducer_ = std::make_unique<Reducer>(module, group, options);
  if (state.is_alone()) return;
  for (const Tensor& tensor : tensors) count_write(tensor, wrapper_name);
  reducer_->broadcast(tensors);
  reducer_->hook_parameters();
}

DataParallelBase::~DataParallelBase() = default;

void DataParallelBase::prepare_forward() const { reducer_->prepare_forward(); }

DataParallelBase::NoSyncGuard::NoSyncGuard(Reducer& reducer) : reducer_(reducer) { ++reducer_.pauses; }
DataParallelBase::NoSyncGuard::~NoSyncGuard() { --reducer_.pauses; }

}  // namespace kiln::distributed
