#include "model/samples.h"

#include <algorithm>

#include "kiln/creation.h"
#include "kiln/error.h"

namespace kiln::model {
namespace {

/// A value for each of the symbols.
using Point = std::vector<std::int64_t>;

class Sampler {
 public:
  explicit Sampler(const ExportedProgram& exported)
      : exported_(exported), example_(exported.input_check.example_values()) {
    // A guard may say that two symbols are equal, and then neither can move alone.
    std::map<std::int64_t, Group> stuck;
    for (std::size_t i = 0; i < example_.size(); ++i) {
      const auto can_reach = [&](std::int64_t value) { return moved(example_, {i}, value) != example_; };
      if (can_reach(example_[i] + 1) || can_reach(example_[i] / 2)) {
        groups_.push_back({i});
      } else {
        stuck[example_[i]].push_back(i);
      }
    }
    for (const auto& item : stuck) groups_.push_back(item.second);
  }

  void add_example() { add(example_); }

  /// Every combination of the levels if those are few. Otherwise all at one level, and each apart from that.
  void add_combinations(std::span<const std::int64_t> levels) {
    constexpr std::size_t most_combined = 3;
    if (groups_.size() <= most_combined) return combine(example_, 0, levels);
    for (const std::int64_t common : levels) {
      for (const std::int64_t own : levels) add_each_apart(common, own);
    }
  }

  void add_each_apart(std::int64_t common, std::int64_t own) {
    Point point = example_;
    for (const Group& group : groups_) point = moved(point, group, common);
    for (const Group& group : groups_) add(moved(point, group, own));
  }

  std::vector<Sample> samples;

 private:
  /// Symbols that keep one value.
  using Group = std::vector<std::size_t>;

  void combine(const Point& point, std::size_t group, std::span<const std::int64_t> levels) {
    if (group == groups_.size()) return add(point);
    for (const std::int64_t level : levels) combine(moved(point, groups_[group], level), group + 1, levels);
  }

  void add(const Point& point) {
    Sample sample = exported_.input_check.sizes_at(exported_.program, point);
    if (std::find(samples.begin(), samples.end(), sample) == samples.end())
      samples.push_back(std::move(sample));
  }

  /// With the group at the nearest value that is allowed, or where it was if none is near.
  Point moved(const Point& point, const Group& group, std::int64_t wanted) const {
    constexpr std::int64_t reach = 32;
    for (const std::size_t i : group) {
      const InputCheck::Symbol& symbol = exported_.input_check.symbols()[i];
      wanted = std::min(std::max(wanted, symbol.least.value_or(0)), symbol.most.value_or(INT32_MAX));
    }
    Point tried = point;
    for (const std::int64_t direction : {1, -1}) {
      for (std::int64_t distance = 0; distance <= reach; ++distance) {
        for (const std::size_t i : group) tried[i] = wanted + direction * distance;
        if (is_allowed(tried)) return tried;
      }
    }
    return point;
  }

  bool is_allowed(const Point& point) const {
    const auto& [program, check] = exported_;
    try {
      check.run(program, inputs_for(program, check.sizes_at(program, point)), Device());
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  const ExportedProgram& exported_;
  Point example_;
  std::vector<Group> groups_;
};

}  // namespace

std::vector<Sample> ordinary_samples(const ExportedProgram& exported) {
  // What a schedule keeps as a constant depends on its size, and what it fuses depends on that.
  constexpr std::int64_t levels[] = {1, 7, 128};
  constexpr std::int64_t large = 1024;
  Sampler sampler(exported);
  sampler.add_example();
  sampler.add_combinations(levels);
  for (const std::int64_t others : {1, 7}) sampler.add_each_apart(others, large);
  return std::move(sampler.samples);
}

std::vector<Sample> corner_samples(const ExportedProgram& exported) {
  constexpr std::int64_t levels[] = {0, 2};
  Sampler sampler(exported);
  sampler.add_combinations(levels);
  return std::move(sampler.samples);
}

std::vector<Tensor> inputs_for(const Program& program, const Sample& sample) {
  std::vector<Tensor> inputs;
  for (const Port& port : program.inputs) {
    const Dims& sizes = sample[inputs.size()];
    const TensorOptions options{.dtype = *program.slots[port.slot].dtype, .device = Device()};
    inputs.push_back(port.is_number ? tensor(sizes[0], options) : empty(sizes, options));
    // A dry run believes the values of memory whose address has been given out.
    if (port.is_number) inputs.back().data_ptr();
  }
  return inputs;
}

}  // namespace kiln::model
