#pragma once

// What SGD and AdamW share: groups of parameters, and the state that follows each parameter.

#include <array>
#include <memory>
#include <string_view>
#include <vector>

#include "core/errors.h"
#include "kiln/optim.h"
#include "nn/optimizer_kernel.h"

namespace kiln::optim {

/// A group's options, in the order in which its kernel reads them. The learning rate is the first.
using Numbers = std::array<double, 5>;

/// All that tells one optimizer from another. Its names are those of `state_dict`.
struct Rule {
  OpName name;
  std::array<std::string_view, 5> option_names;
  /// Empty where there is none.
  std::array<std::string_view, 2> moment_names;
  /// Refuses values that make no sense.
  void (*check)(OpName op, const Numbers& numbers);
  Kernel (*kernel)(const Numbers& numbers);
};

/// A parameter and its state.
struct Slot {
  /// Whether the state is where and how the kernel needs it, which `Module::to` may have undone.
  bool is_ready(int moment_count) const;
  /// Makes what is missing, and converts the rest.
  void make_ready(int moment_count);

  Tensor parameter;
  Tensor tally{};
  std::array<Tensor, 2> moments{};
  /// Where the parameter began, and its size, when it was last checked against the others.
  std::pair<const char*, std::int64_t> checked_memory{};
};

struct Group {
  /// Null when there is none yet.
  const Tensor* find_table(Device device) const;
  void add_table(Device device);
  void set_numbers(const Numbers& values);

  Numbers numbers;
  std::vector<Slot> slots{};
  /// A copy of the numbers on each device that has held one of the parameters.
  std::vector<Tensor> tables{};
};

/// A nested class would be exported with the class around it.
class [[gnu::visibility("hidden")]] Optimizer::State {
 public:
  explicit State(const Rule& own_rule) : rule(own_rule) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() { fate_->state = nullptr; }

  std::size_t add_group(TensorList parameters, const Numbers& numbers);
  Group& group(OpName op, std::size_t index);
  void set_options(std::size_t index, const Numbers& numbers);

  /// Refuses parameters that `set_data` has made unfit since the last step.
  void check_moved_parameters();
  /// If this thread is capturing, tells the graph what its replays depend on.
  void note_captured_step() const;
  void note_replaced() { fate_->is_replaced = true; }

  const Rule& rule;
  std::vector<Group> groups;

 private:
  /// What graphs know of an optimizer, which they may outlive.
  struct Fate {
    const State* state;
    bool is_replaced = false;
  };

  std::shared_ptr<Fate> fate_ = std::make_shared<Fate>(Fate{this});
};

/// For work that changes what the host knows, which a replay would not repeat.
void refuse_during_capture(OpName op, std::string_view advice);

}  // namespace kiln::optim
