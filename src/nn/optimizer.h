#pragma once

// What all optimizers share: groups of parameters, and the state that follows each parameter.

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/errors.h"
#include "kiln/optim.h"
#include "nn/optimizer_kernel.h"

namespace kiln::optim {

/// A group's options, in the order in which its kernel reads them. The learning rate is the first.
using Numbers = std::vector<double>;

/// A tensor that is kept for each parameter.
struct Moment {
  bool is_used(const Numbers& numbers) const { return option < 0 || numbers[option] != 0; }

  std::string name;
  /// The option that turns it on, if one does.
  int option = -1;
  double initial_value = 0;
  /// Empty where it has the parameter's shape, and then it has its layout too.
  std::function<Dims(const Dims&)> shape{};
};

/// All that tells one optimizer from another. Its names are those of `state_dict`.
struct Rule {
  /// The place of an option among the numbers.
  std::size_t find_option(OpName op, std::string_view option) const;
  /// For a built-in optimizer's kernel.
  MomentSet moments_in_use(const Numbers& numbers) const;
  /// Refuses values that make no sense.
  void check(OpName op, const Numbers& numbers) const;

  std::string name;
  Algorithm algorithm;
  std::vector<std::string> option_names;
  std::vector<Moment> moments;
  /// A custom optimizer's values for the options that a group leaves out.
  Numbers defaults{};
};

/// A parameter and its state.
struct Slot {
  Dims shape_of(const Moment& moment) const;
  /// Makes what is missing, and converts what `Module::to` has left behind.
  void make_ready(const Rule& rule, const std::function<bool(std::size_t)>& wants_moment);

  Tensor parameter;
  /// One for each of the rule's, undefined until it is needed.
  std::vector<Tensor> moments;
  Tensor tally{};
  /// Where the parameter began, and its size, when it was last checked against the others.
  std::pair<const char*, std::int64_t> checked_memory{};
};

struct Group {
  /// Null when there is none yet.
  const Tensor* find_table(Device device) const;
  void add_table(Device device);
  void set_numbers(const Numbers& values);
  /// Early, so that a step takes no memory and the state does not lie among the activations.
  void make_ready(const Rule& rule);
  /// Puts the slot's state where and how a step needs it, and refuses a gradient that does not fit.
  void prepare_step(const Rule& rule, Slot& slot, const Tensor& gradient);

  Numbers numbers;
  std::vector<Slot> slots{};
  /// A copy of the numbers on each device that has held one of the parameters.
  std::vector<Tensor> tables{};
};

/// A nested class would be exported with the class around it.
class [[gnu::visibility("hidden")]] Optimizer::State {
 public:
  explicit State(Rule own_rule) : rule(std::move(own_rule)) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() { fate_->state = nullptr; }

  std::size_t add_group(TensorList parameters, const Numbers& numbers);
  Group& group(OpName op, std::size_t index);
  std::vector<Tensor> parameters() const;
  double option(OpName op, std::string_view name, std::size_t index);
  /// For the groups from `first` to `last`. If one of them refuses the value, none has changed.
  void set_option(OpName op, std::string_view name, double value, std::size_t first, std::size_t last);
  void set_options(std::size_t index, const Numbers& numbers);

  /// Refuses parameters that `set_data` has made unfit since the last step.
  void check_moved_parameters();
  /// If this thread is capturing, these tell the graph what its replays depend on.
  void note_captured_step() const;
  void note_captured_read(std::size_t group, std::size_t option) const;
  void note_replaced() { fate_->is_replaced = true; }

  const Rule rule;
  std::vector<Group> groups;

 private:
  /// What graphs know of an optimizer, which they may outlive.
  struct Fate {
    const State* state;
    bool is_replaced = false;
  };

  std::shared_ptr<Fate> fate_ = std::make_shared<Fate>(Fate{this});
};

/// Whether the tensor's elements lie in the order of a dense copy of the parameter.
bool is_laid_out_for(const Tensor& parameter, const Tensor& tensor);

}  // namespace kiln::optim
