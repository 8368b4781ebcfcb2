#include "schedule/restride.h"

#include <algorithm>

#include "schedule/places.h"

namespace kiln::schedule {
namespace {

/// As an allocator aligns a tensor, which vendor libraries choose their algorithms by.
constexpr std::int64_t library_alignment = 256;

bool same_strides(const Place& a, Place b) {
  b.buffer = a.buffer;
  b.offset = a.offset;
  return same_elements(a, b);
}

bool keeps_runs(const Place& before, const Place& after) {
  for (int d = 0; d < before.shape.size(); ++d) {
    if (before.shape[d] > 1 && before.strides[d] == 1 && after.strides[d] != 1) return false;
  }
  return true;
}

Place moved(const Mapping& mapping, const Place& place, const Place& to) {
  Place result = mapping.carry(to);
  result.role = place.role;
  result.is_written = place.is_written;
  return result;
}

/// A loop gives no stride to a dimension of size 1, where a tensor has the one that its format implies.
void restore_unit_strides(Place& place, const Place& before, Restride how) {
  const Dims usual = how == Restride::as_images && place.shape.size() == 4
                         ? format_strides("schedule", place.shape, channels_last)
                         : before.strides;
  for (int d = 0; d < place.shape.size(); ++d) {
    if (place.shape[d] == 1) place.strides[d] = usual[d];
  }
}

bool work_accepts(const Step& step, int operand, const Place& after, Restride how) {
  const Place& before = step.operands[operand];
  if (step.work->takes_any_strides(operand) && has_dense_rows(after)) return true;
  if (how == Restride::as_images && step.work->takes_either_format(operand) && after.shape.size() == 4 &&
      resembles_channels_last(after.shape, after.strides))
    return true;
  return same_strides(before, after) &&
         (after.offset - before.offset) * element_size(after.dtype) % library_alignment == 0;
}

}  // namespace

std::optional<Step> restrided(const Step& step, const Place& from, const Place& to, bool with_writes,
                              Restride how) {
  if (step.loop && step.work) return std::nullopt;
  Step result = step;
  const Place* const carried[] = {&to};
  const auto must_move = [&](const Place& place) {
    return (with_writes || place.is_read()) && overlap(place, from);
  };
  for (std::size_t i = 0; i < result.operands.size(); ++i) {
    Place& place = result.operands[i];
    if (!must_move(place)) continue;
    const std::optional<Mapping> mapping = Mapping::find(from, carried, place);
    if (!mapping || mapping->splits() || (place.is_written && !with_writes)) return std::nullopt;
    Place after = moved(*mapping, place, to);
    restore_unit_strides(after, place, how);
    const bool is_reversed =
        std::any_of(after.strides.begin(), after.strides.end(), [](auto stride) { return stride < 0; });
    if (is_reversed || !work_accepts(step, static_cast<int>(i), after, how)) return std::nullopt;
    place = after;
  }
  if (!result.loop) return result;

  Loop& loop = *result.loop;
  // The order of a sum, and of writes that collide, follows the strides.
  const bool follows_strides =
      loop.is_serial || loop.outputs.empty() || (loop.reduced && how == Restride::exactly);
  bool fits = true;
  for_each_operand(loop, [&](Place& place) {
    if (!fits || !must_move(place)) return;
    const std::optional<Mapping> mapping = Mapping::find(from, carried, place);
    fits = mapping.has_value() && !(mapping->splits() && follows_strides);
    if (!fits) return;
    mapping->split(loop);
    const Place after = moved(*mapping, place, to);
    fits =
        follows_strides ? same_strides(place, after) : how == Restride::as_images || keeps_runs(place, after);
    place = after;
  });
  return fits ? std::optional(std::move(result)) : std::nullopt;
}

}  // namespace kiln::schedule
