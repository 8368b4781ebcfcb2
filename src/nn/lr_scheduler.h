#pragma once

#include <map>

#include "core/errors.h"
#include "kiln/lr_scheduler.h"

namespace kiln::optim {

/// What an optimizer shares with its learning-rate schedules.
struct ScheduleLink {
  /// Makes it on first use.
  static std::shared_ptr<ScheduleLink> of(Optimizer& optimizer) {
    if (!optimizer.link_) optimizer.link_ = std::make_shared<ScheduleLink>(ScheduleLink{&optimizer});
    return optimizer.link_;
  }

  /// Null once it is gone.
  Optimizer* optimizer;
  /// Each group's rate when a schedule first started on it.
  std::vector<double> initial_lrs{};
};

struct [[gnu::visibility("hidden")]] LRScheduler::State {
  struct Numbers {
    std::vector<double> values;
    bool is_list;
  };

  std::vector<double>& add(const std::string& key, Numbers added);
  /// Its own and its phases', under their names in `state_dict`.
  void list_numbers(const std::string& prefix, std::vector<std::pair<std::string, Numbers*>>& list);

  std::string name;
  std::shared_ptr<ScheduleLink> link;
  std::map<std::string, Numbers> numbers{};
  /// Those of a `SequentialLR`.
  std::vector<std::shared_ptr<LRScheduler>> phases{};
  bool is_started = false;
  double& last_epoch = add("last_epoch", {{-1}, false})[0];
  std::vector<double>& base_lrs = add("base_lrs", {{}, true});
  std::vector<double>& last_lr = add("_last_lr", {{}, true});
};

}  // namespace kiln::optim
