// Places all temporaries in one arena, where two share memory if their lifetimes do not meet.

#include <algorithm>

#include "schedule/passes.h"
#include "schedule/places.h"

namespace kiln::schedule {
namespace {

constexpr Block unused{0, -1, -1};

/// For each buffer, the block that it would need by itself.
std::vector<Block> lifetimes(const Plan& plan) {
  std::vector<Block> lives(plan.recording.buffers.size(), unused);
  for (int i = 0; i < plan.step_count(); ++i) {
    for_each_place(plan.steps()[i], [&](const Place& place) {
      if (!plan.is_temporary(place)) return;
      Block& life = lives[place.buffer];
      life = {plan.buffer(place).bytes, life.first < 0 ? i : life.first, i};
    });
  }
  return lives;
}

/// Whether the map may write the output over that argument, since it reads each element only where it writes
/// it.
bool may_overwrite(const Loop& loop, const Place& argument, const Place& output) {
  bool fits = argument.role == Role::input && argument.dtype == output.dtype &&
              argument.offset == output.offset && argument.strides == output.strides && never_repeats(output);
  for_each_operand(loop, [&](const Place& place) {
    if (place.buffer == argument.buffer) fits &= place.role == Role::input && same_elements(place, argument);
    if (place.buffer == output.buffer) fits &= &place == &output;
  });
  return fits;
}

/// Lets a map's output take over an argument that ends there, and so is in the cache. Returns each buffer's
/// host, whose lifetime now includes its guests'.
std::vector<int> share_in_place(const Plan& plan, std::vector<Block>& lives) {
  std::vector<int> hosts(lives.size());
  for (std::size_t i = 0; i < hosts.size(); ++i) hosts[i] = static_cast<int>(i);
  for (int i = 0; i < plan.step_count(); ++i) {
    const Step& step = plan.steps()[i];
    if (!step.is_loop() || step.loop->reduced) continue;
    for (const Place& output : step.loop->outputs) {
      if (!plan.is_temporary(output) || lives[output.buffer].first != i || lives[output.buffer].last == i)
        continue;
      for (const Place& argument : step.loop->arguments) {
        if (!plan.is_temporary(argument)) continue;
        Block& host = lives[hosts[argument.buffer]];
        if (host.last != i || host.bytes < lives[output.buffer].bytes ||
            !may_overwrite(*step.loop, argument, output))
          continue;
        host.last = std::exchange(lives[output.buffer], unused).last;
        hosts[output.buffer] = hosts[argument.buffer];
        break;
      }
    }
  }
  return hosts;
}

}  // namespace

void place_in_arena(Plan& plan) {
  const std::size_t alignment = plan.device().is_cuda() ? 512 : 64;
  std::vector<Block> lives = lifetimes(plan);
  const std::vector<int> hosts = share_in_place(plan, lives);
  std::vector<int> by_size;
  std::size_t total = 0;
  for (std::size_t i = 0; i < lives.size(); ++i) {
    if (lives[i].first < 0) continue;
    lives[i].bytes = (lives[i].bytes + alignment - 1) / alignment * alignment;
    total += lives[i].bytes;
    by_size.push_back(static_cast<int>(i));
  }
  std::stable_sort(by_size.begin(), by_size.end(),
                   [&](int a, int b) { return lives[a].bytes > lives[b].bytes; });

  // The largest first, each in the lowest gap that it fits.
  plan.homes.assign(lives.size(), {});
  std::vector<int> by_offset;
  std::size_t size = 0;
  for (const int buffer : by_size) {
    const Block& life = lives[buffer];
    std::size_t offset = 0;
    for (const int other : by_offset) {
      if (lives[other].last < life.first || life.last < lives[other].first) continue;
      if (plan.homes[other].offset >= offset + life.bytes) break;
      offset = std::max(offset, plan.homes[other].offset + lives[other].bytes);
    }
    plan.homes[buffer] = {0, offset};
    const auto is_before = [&](std::size_t at, int other) { return at < plan.homes[other].offset; };
    by_offset.insert(std::upper_bound(by_offset.begin(), by_offset.end(), offset, is_before), buffer);
    size = std::max(size, offset + life.bytes);
  }
  for (std::size_t i = 0; i < hosts.size(); ++i) plan.homes[i] = plan.homes[hosts[i]];
  plan.blocks.clear();
  if (size == 0) return;
  plan.blocks.push_back({size, 0, plan.step_count() - 1});
  plan.changes = size < total ? 1 : 0;
  plan.note(
      [&] { return fmt::format("placed {} temporaries of {} bytes in {}", by_size.size(), total, size); });
}

void place_apart(Plan& plan) {
  const std::vector<Block> lives = lifetimes(plan);
  plan.homes.assign(lives.size(), {});
  plan.blocks.clear();
  for (std::size_t i = 0; i < lives.size(); ++i) {
    if (lives[i].first < 0) continue;
    plan.homes[i].block = static_cast<int>(plan.blocks.size());
    plan.blocks.push_back(lives[i]);
  }
}

}  // namespace kiln::schedule
