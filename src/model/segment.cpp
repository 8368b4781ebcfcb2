#include "model/segment.h"

#include <algorithm>

#include "model/interpreter.h"
#include "schedule/schedule.h"

namespace kiln::model {
namespace {

bool share_memory(const Storage& a, const Storage& b) {
  const auto start = [](const Storage& storage) { return reinterpret_cast<std::uintptr_t>(storage.data()); };
  return &a != &b && start(a) < start(b) + b.bytes() && start(b) < start(a) + a.bytes();
}

bool same_geometry(const TensorImpl& a, const TensorImpl& b) {
  return a.storage == b.storage && a.offset == b.offset && a.shape == b.shape && a.strides == b.strides &&
         a.dtype == b.dtype;
}

}  // namespace

Segment::Segment(std::span<const Node> nodes, const std::vector<Value>& slots, const Arrival& arrival,
                 const RunNode& run_node, schedule::Constants& constants, schedule::PassSet passes,
                 Device device)
    : node_count_(nodes.size()), plan_(launch::Recording(device)) {
  while (node_count_ != 0) {
    plan_ = schedule::Plan(launch::Recording(device));
    Capture capture(device, &plan_.recording);
    bool is_whole = false;
    capture.run([&] { is_whole = record(nodes.first(node_count_), slots, arrival, run_node, capture); });
    if (!is_whole) continue;
    for (launch::Buffer& buffer : plan_.recording.buffers) {
      if (buffer.storage == nullptr) continue;
      if (capture.writes(*buffer.storage)) {
        written_state_.push_back(buffer.storage);
      } else {
        buffer.is_fixed =
            constants.weights.contains(buffer.storage) || capture.was_made_aside(*buffer.storage);
      }
    }
    plan_.constants = &constants;
    plan_.describe_origin = [](const void* node) { return place_of(*static_cast<const Node*>(node)); };
    plan_ = make_schedule(plan_, passes);
    return;
  }
}

bool Segment::record(std::span<const Node> nodes, std::vector<Value> slots, const Arrival& arrival,
                     const RunNode& run_node, const Capture& capture) {
  launch::Recording& recording = plan_.recording;
  std::vector<Tensor> stand_ins;
  bound_.clear();
  for (const Storage* storage : arrival.storages) {
    stand_ins.push_back(allocate("forward", storage->bytes(), uint8, recording.device));
    bound_.push_back(recording.buffer_of(*impl(stand_ins.back()).storage));
    recording.buffers[bound_.back()].is_visible = true;
  }
  std::vector<Value> before = slots;
  for (const int slot : arrival.slots) {
    const TensorImpl& given = impl(slots[slot].tensor());
    const auto storage = std::find(arrival.storages.begin(), arrival.storages.end(), given.storage);
    slots[slot] = alias("forward", stand_ins[storage - arrival.storages.begin()], given.shape, given.strides,
                        given.offset, given.dtype);
    // Another handle, since a method such as t_ changes the one in the slot.
    before[slot] = alias(slots[slot].tensor());
  }

  for (const Node& node : nodes) {
    recording.origin = &node;
    bool is_captured = false;
    try {
      run_node(node, slots);
      // Threads that share a schedule cannot share its place in the random sequence.
      is_captured = capture.draws.empty();
    } catch (const Error&) {
      // It then runs by itself, which throws again if the capture was not the cause.
    }
    if (is_captured) continue;
    node_count_ = &node - nodes.data();
    return false;
  }
  for (std::size_t i = 0; i < stand_ins.size(); ++i) {
    if (impl(stand_ins[i]).storage->version() != 0) written_arrivals_.push_back(i);
  }
  note_changes(before, slots, arrival, capture);
  return true;
}

void Segment::note_changes(const std::vector<Value>& before, const std::vector<Value>& after,
                           const Arrival& arrival, const Capture& capture) {
  launch::Recording& recording = plan_.recording;
  for (int slot = 0; slot < static_cast<int>(after.size()); ++slot) {
    if (!after[slot].is_tensor()) {
      if (!after[slot].is_none() || !before[slot].is_none())
        changes_.push_back({.slot = slot, .value = after[slot]});
      continue;
    }
    const TensorImpl& tensor = impl(after[slot].tensor());
    const auto held_it = [&](int other) {
      return before[other].is_tensor() && same_geometry(impl(before[other].tensor()), tensor);
    };
    if (held_it(slot)) continue;
    if (const auto source = std::find_if(arrival.slots.begin(), arrival.slots.end(), held_it);
        source != arrival.slots.end()) {
      changes_.push_back({.slot = slot, .source = *source});
      continue;
    }
    if (tensor.numel != 0 && !capture.owns(*tensor.storage)) {
      changes_.push_back({.slot = slot, .value = after[slot]});
      continue;
    }
    const launch::Place place = recording.place_of(after[slot].tensor());
    if (place.buffer != launch::no_buffer && !std::exchange(recording.buffers[place.buffer].is_visible, true))
      bound_.push_back(place.buffer);
    changes_.push_back({.slot = slot, .place = place});
  }
}

bool Segment::suits(const Arrival& arrival) const {
  for (std::size_t i = 0; i < arrival.storages.size(); ++i) {
    const auto is_shared = [&](const Storage* other) {
      return other != nullptr && share_memory(*arrival.storages[i], *other);
    };
    if (std::any_of(written_state_.begin(), written_state_.end(), is_shared)) return false;
    if (std::find(written_arrivals_.begin(), written_arrivals_.end(), i) == written_arrivals_.end()) continue;
    const std::vector<launch::Buffer>& buffers = plan_.recording.buffers;
    if (std::any_of(arrival.storages.begin(), arrival.storages.end(), is_shared) ||
        std::any_of(buffers.begin(), buffers.end(),
                    [&](const launch::Buffer& buffer) { return is_shared(buffer.storage); }))
      return false;
  }
  return true;
}

void Segment::count_writes(const Arrival& arrival) const {
  for (const std::size_t i : written_arrivals_) arrival.storages[i]->bump_version();
  for (Storage* storage : written_state_) storage->bump_version();
}

void Segment::finish(std::span<const schedule::Binding> bindings, std::vector<Value>& slots) const {
  // All are made before any slot is emptied, since the slots hold the storages.
  std::vector<Value> values;
  values.reserve(changes_.size());
  for (const Change& change : changes_) {
    if (change.place) {
      const auto binding = std::find_if(bindings.begin(), bindings.end(), [&](const schedule::Binding& each) {
        return each.buffer == change.place->buffer;
      });
      values.emplace_back(launch::tensor_on(binding != bindings.end() ? binding->storage : nullptr, 0,
                                            *change.place, plan_.device()));
    } else if (change.source != no_slot) {
      values.push_back(slots[change.source]);
    } else {
      // A view of the model's state gets a handle of its own, which the caller may change.
      values.push_back(change.value.is_tensor() ? Value(alias(change.value.tensor())) : change.value);
    }
  }
  for (std::size_t i = 0; i < values.size(); ++i) slots[changes_[i].slot] = std::move(values[i]);
}

}  // namespace kiln::model
