// Drops the steps whose results nothing reads and nobody holds. One that can find an error in the data stays.
// A random operation has its place in the sequence from the capture, so it can go.

#include "schedule/order.h"
#include "schedule/passes.h"

namespace kiln::schedule {

void drop_dead_work(Plan& plan) {
  std::vector<bool> is_read_later(plan.recording.buffers.size());
  for (auto step = plan.steps().rbegin(); step != plan.steps().rend(); ++step) {
    bool is_needed = step->reach != launch::Reach::operands;
    for_each_place(*step, [&](const Place& place) {
      is_needed |= place.is_written && (!plan.is_temporary(place) || is_read_later[place.buffer]);
    });
    if (!is_needed) {
      if (!step->is_removed()) plan.changed([&] { return fmt::format("dropped [{}]", name_of(*step)); });
      *step = {};
      continue;
    }
    for_each_place(*step, [&](const Place& place) {
      if (place.is_read()) {
        is_read_later[place.buffer] = true;
      } else if (overwrites(plan, *step, place.buffer)) {
        is_read_later[place.buffer] = false;
      }
    });
  }
  plan.rebuild();
}

}  // namespace kiln::schedule
