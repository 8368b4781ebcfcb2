#include "schedule/constants.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "schedule/order.h"

namespace kiln::schedule {
namespace {

/// Each size has constants of its own, so large ones are kept only where they stand for weights.
bool is_worth_keeping(const Plan& plan, const Step& step) {
  constexpr std::size_t small_bytes = 256 << 10;
  constexpr std::size_t max_growth = 8;
  std::size_t read = 0;
  std::size_t written = 0;
  for_each_place(step, [&](const Place& place) {
    std::size_t& most = place.is_written ? written : read;
    most = std::max(most, plan.buffer(place).bytes);
  });
  return written <= std::max(small_bytes, max_growth * read);
}

struct ConstantList {
  std::mutex mutex;
  std::map<ConstantName, std::weak_ptr<const Tensor>> values;
  std::size_t size_when_swept = 0;
};

/// It is never destroyed, since a model may run while the process exits.
ConstantList& constant_list() {
  static auto* const list = new ConstantList;
  return *list;
}

}  // namespace

std::shared_ptr<const Tensor> find_constant(const ConstantName& name) {
  ConstantList& list = constant_list();
  const std::lock_guard lock(list.mutex);
  const auto found = list.values.find(name);
  return found != list.values.end() ? found->second.lock() : nullptr;
}

std::shared_ptr<const Tensor> list_constant(const ConstantName& name, std::shared_ptr<const Tensor> value) {
  ConstantList& list = constant_list();
  const std::lock_guard lock(list.mutex);
  if (list.values.size() > 2 * list.size_when_swept) {
    std::erase_if(list.values, [](const auto& entry) { return entry.second.expired(); });
    list.size_when_swept = list.values.size();
  }
  std::weak_ptr<const Tensor>& listed = list.values[name];
  if (std::shared_ptr<const Tensor> earlier = listed.lock()) return earlier;
  listed = value;
  return value;
}

ConstantPart::ConstantPart(const Plan& plan)
    : steps(plan.steps().size()), buffers(plan.recording.buffers.size()) {
  std::vector<int> last_writers(buffers.size(), no_step);
  for (int i = 0; i < plan.step_count(); ++i) {
    steps[i] = plan.steps()[i].reach != launch::Reach::anything && is_worth_keeping(plan, plan.steps()[i]);
    for_each_place(plan.steps()[i], [&](const Place& place) {
      if (place.is_written) last_writers[place.buffer] = i;
    });
  }
  for (std::size_t b = 0; b < buffers.size(); ++b) {
    const Buffer& buffer = plan.recording.buffers[b];
    buffers[b] = buffer.is_visible ? buffer.is_fixed : last_writers[b] != no_step;
  }
  // All are taken to be constant until something shows otherwise, which may then spread backwards too.
  for (bool has_changed = true; std::exchange(has_changed, false);) {
    for (int i = 0; i < plan.step_count(); ++i) {
      for_each_place(plan.steps()[i], [&](const Place& place) {
        if (!has(place) || (place.is_written && !plan.is_temporary(place))) steps[i] = false;
      });
      for_each_place(plan.steps()[i], [&](const Place& place) {
        if (steps[i] || !has(place) || !plan.is_temporary(place) || last_writers[place.buffer] < i) return;
        buffers[place.buffer] = false;
        has_changed = true;
      });
    }
  }
}

}  // namespace kiln::schedule
