#pragma once

// A recording while the passes rewrite it.

#include <fmt/core.h>

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "launch/steps/recording.h"

namespace kiln::schedule {

using launch::Buffer;
using launch::Loop;
using launch::no_buffer;
using launch::Part;
using launch::Place;
using launch::Role;
using launch::Source;
using launch::Step;

struct Constants;

/// Memory that is taken before one step and given back after another.
struct Block {
  std::size_t bytes;
  int first;
  int last;
};

/// Where a temporary lies.
struct Home {
  int block = -1;
  std::size_t offset = 0;
};

class Plan {
 public:
  explicit Plan(launch::Recording source) : recording(std::move(source)) {}

  Device device() const { return recording.device; }
  /// A dry run on the CPU may stand in for one.
  bool is_for_gpu() const;
  std::vector<Step>& steps() { return recording.steps; }
  const std::vector<Step>& steps() const { return recording.steps; }
  int step_count() const { return static_cast<int>(recording.steps.size()); }
  const Buffer& buffer(const Place& place) const { return recording.buffers[place.buffer]; }
  bool is_temporary(const Place& place) const {
    return place.buffer != no_buffer && !buffer(place).is_visible;
  }
  /// Empty if the steps have none.
  std::string origin_of(const Step& step) const {
    return describe_origin != nullptr && step.origin != nullptr ? describe_origin(step.origin)
                                                                : std::string();
  }

  /// The steps that `operations` records, which stand for `model` and are not yet in the list. Its tensors
  /// come from `recording.tensor_at`, and none may outlive it.
  std::vector<Step> record(const Step& model, const std::function<void()>& operations);
  /// Drops the removed steps, and puts each of the added lists before the step of its position.
  void rebuild(std::vector<std::pair<int, std::vector<Step>>> added = {});

  /// Counts a change by the running pass, and says what it was if anyone is listening.
  template <class Text>
  void changed(const Text& text) {
    ++changes;
    note(text);
  }
  template <class Text>
  void note(const Text& text) {
    if (explains) notes.push_back(text());
  }

  launch::Recording recording;
  std::string (*describe_origin)(const void* origin) = nullptr;
  /// If set, a run calls it.
  std::function<void(const Step&)> after_step;
  /// Set for a model, whose fixed buffers then give constants.
  Constants* constants = nullptr;
  /// What keeps the constants alive.
  std::vector<std::shared_ptr<const Tensor>> held_constants;
  /// The `id`s of steps whose joined kernel could not be had.
  std::set<int> apart;

  std::vector<Block> blocks;
  /// For each buffer.
  std::vector<Home> homes;

  bool explains = false;
  /// Of the running pass.
  int changes = 0;
  std::vector<std::string> notes;
};

/// "matmul, then add + relu".
std::string name_of(const Step& step);

}  // namespace kiln::schedule
