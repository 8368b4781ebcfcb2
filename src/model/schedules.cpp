#include "model/schedules.h"

#include <algorithm>

#include "kiln/autograd.h"
#include "kiln/cudnn.h"
#include "launch/trace.h"
#include "model/weights.h"
#include "schedule/watchers.h"

namespace kiln::model {
namespace {

constexpr std::size_t max_segments = 32;
/// Each holds an arena.
constexpr std::size_t max_idle_graphs = 8;

void add_geometry(std::vector<std::int64_t>& key, const TensorImpl& tensor) {
  key.insert(key.end(), {static_cast<std::int64_t>(tensor.dtype), tensor.offset, tensor.rank()});
  key.insert(key.end(), tensor.shape.begin(), tensor.shape.end());
  key.insert(key.end(), tensor.strides.begin(), tensor.strides.end());
}

void add_plain_value(std::vector<std::int64_t>& key, const Value& value) {
  // The text of a number tells it from every other, and its kind too.
  const std::string text = to_string(value);
  key.push_back(-static_cast<std::int64_t>(text.size()));
  key.insert(key.end(), text.begin(), text.end());
}

}  // namespace

Schedules::Schedules(const Program& program, std::span<Tensor* const> state, Device device)
    : device_(device),
      passes_(schedule::chosen_passes()),
      allows_tf32_(device.is_cuda() && cudnn_allow_tf32()),
      state_of_slot_(program.slots.size(), -1) {
  std::unordered_set<const Storage*> written;
  for (std::size_t i = 0; i < state.size(); ++i) {
    if (program.slots[program.state[i].slot].is_written) written.insert(impl(*state[i]).storage);
  }
  for (std::size_t i = 0; i < state.size(); ++i) {
    const Storage* storage = impl(*state[i]).storage;
    // A write through a pointer counts no version.
    const bool is_fixed = !written.contains(storage) && !storage->is_exposed();
    seen_.push_back({alias(*state[i]), is_fixed, storage->version()});
    state_of_slot_[program.state[i].slot] = static_cast<int>(i);
    state_storages_.insert(storage);
    if (is_fixed) constants_.weights.insert(storage);
  }
  constants_.on_spent = drop_file_pages;
}

bool Schedules::are_wanted() {
  return !is_grad_enabled() && Capture::of_thread() == nullptr && schedule::chosen_passes() != 0;
}

bool Schedules::is_current(std::span<Tensor* const> state) const {
  if (passes_ != schedule::chosen_passes() || (device_.is_cuda() && allows_tf32_ != cudnn_allow_tf32()))
    return false;
  return std::equal(seen_.begin(), seen_.end(), state.begin(), [](const Seen& seen, const Tensor* tensor) {
    const TensorImpl& then = impl(seen.tensor);
    const TensorImpl& now = impl(*tensor);
    return now.storage == then.storage && now.offset == then.offset && now.dtype == then.dtype &&
           now.shape == then.shape && now.strides == then.strides &&
           (!seen.is_fixed || (now.storage->version() == seen.version && !now.storage->is_exposed()));
  });
}

Arrival Schedules::arrival_at(const Node& node, const std::vector<Value>& slots) const {
  Arrival arrival;
  std::vector<std::int64_t>& key = arrival.key;
  key = {reinterpret_cast<std::intptr_t>(&node), launch::thread_options().general_only ? 1 : 0,
         is_autocast_enabled(device_.type()) ? static_cast<std::int64_t>(get_autocast_dtype(device_.type()))
                                             : -1};
  for (int slot = device_slot + 1; slot < static_cast<int>(slots.size()); ++slot) {
    if (slots[slot].is_none()) continue;
    if (!slots[slot].is_tensor()) {
      key.push_back(slot);
      add_plain_value(key, slots[slot]);
      continue;
    }
    const TensorImpl& tensor = impl(slots[slot].tensor());
    if (const int state = state_of_slot_[slot];
        state >= 0 && tensor.storage == impl(seen_[state].tensor).storage)
      continue;
    key.push_back(slot);
    if (state_storages_.contains(tensor.storage) || tensor.numel == 0) {
      key.insert(key.end(), {0, tensor.numel == 0 ? 0 : reinterpret_cast<std::intptr_t>(tensor.storage)});
    } else {
      const auto known = std::find(arrival.storages.begin(), arrival.storages.end(), tensor.storage);
      key.insert(key.end(), {1 + (known - arrival.storages.begin()),
                             static_cast<std::int64_t>(tensor.storage->bytes())});
      if (known == arrival.storages.end()) arrival.storages.push_back(tensor.storage);
      arrival.slots.push_back(slot);
    }
    add_geometry(key, tensor);
  }
  return arrival;
}

std::shared_ptr<const Segment> Schedules::find(const std::vector<std::int64_t>& key) {
  const std::lock_guard lock(mutex_);
  const auto found =
      std::find_if(segments_.begin(), segments_.end(), [&](const Kept& kept) { return kept.key == key; });
  if (found == segments_.end() || ScheduleWatchers::is_tracing()) return nullptr;
  segments_.splice(segments_.begin(), segments_, found);
  return found->segment;
}

std::size_t Schedules::run(std::span<const Node> nodes, std::vector<Value>& slots, const RunNode& run_node) {
  const Arrival arrival = arrival_at(nodes.front(), slots);
  std::shared_ptr<const Segment> segment = find(arrival.key);
  const bool is_repeated = segment != nullptr;
  if (!is_repeated) {
    const std::lock_guard making(making_);
    segment = find(arrival.key);
    if (!segment) {
      segment =
          std::make_shared<const Segment>(nodes, slots, arrival, run_node, constants_, passes_, device_);
      const std::lock_guard lock(mutex_);
      segments_.push_front({arrival.key, segment});
      if (segments_.size() > max_segments) segments_.pop_back();
    }
  }
  if (segment->node_count() == 0 || !segment->suits(arrival)) return 0;

  std::vector<Tensor> results;
  std::vector<schedule::Binding> bindings;
  for (const int buffer : segment->bound_buffers()) {
    const bool is_result = bindings.size() >= arrival.storages.size();
    if (is_result)
      results.push_back(allocate("forward", segment->plan().recording.buffers[buffer].bytes, uint8, device_));
    bindings.push_back(
        {buffer, is_result ? impl(results.back()).storage : arrival.storages[bindings.size()]});
  }
  segment->count_writes(arrival);
  // A CUDA graph is dear to make, so sizes that come only once do without.
  if (device_.is_cuda() && is_repeated && !segment->writes_arrivals() && !ScheduleWatchers::is_profiling()) {
    run_as_graph(segment, bindings, arrival.storages.size());
  } else {
    run_plan(segment->plan(), bindings, true);
  }
  segment->finish(bindings, slots);
  return segment->node_count();
}

void Schedules::run_as_graph(const std::shared_ptr<const Segment>& segment,
                             std::span<const schedule::Binding> bindings, std::size_t arrivals) {
  std::list<SegmentGraph> own;
  std::unique_lock lock(mutex_);
  const auto idle = std::find_if(idle_graphs_.begin(), idle_graphs_.end(),
                                 [&](const SegmentGraph& graph) { return graph.segment() == segment.get(); });
  if (idle != idle_graphs_.end()) own.splice(own.begin(), idle_graphs_, idle);
  lock.unlock();
  if (own.empty()) own.emplace_back(segment);
  own.front().run(bindings, arrivals);
  lock.lock();
  idle_graphs_.splice(idle_graphs_.begin(), own);
  // It is destroyed after the lock is released, since that waits.
  if (idle_graphs_.size() > max_idle_graphs)
    own.splice(own.begin(), idle_graphs_, std::prev(idle_graphs_.end()));
}

}  // namespace kiln::model
