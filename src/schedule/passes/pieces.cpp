// Cuts a map where its argument was written in pieces, as the result of `cat` is. Each piece of the map then
// has one producer, which `fuse_maps` can join into it, and the pieces never meet in memory.

#include <algorithm>

#include "schedule/loops.h"
#include "schedule/order.h"
#include "schedule/passes.h"
#include "schedule/places.h"

namespace kiln::schedule {
namespace {

constexpr std::size_t max_pieces = 4;
/// Shorter runs would leave vectors partly empty.
constexpr std::int64_t min_run = 8;

Place narrowed(Place place, int dim, std::int64_t start, std::int64_t length) {
  if (!place.moves()) return place;
  place.offset += start * place.strides[dim];
  place.shape[dim] = length;
  if (length == 1) place.strides[dim] = 0;
  return place;
}

/// What the maps that write the place wrote of it, if that is a few pieces which only the reader sees.
std::vector<const Place*> pieces_of(const Plan& plan, const Order& order, const Place& read, int reader) {
  std::vector<const Place*> pieces;
  if (read.role != Role::input || !plan.is_temporary(read) || !never_repeats(read)) return {};
  for (const int user : order.users(read.buffer)) {
    if (user == reader) continue;
    const Step& step = plan.steps()[user];
    if (user > reader || !may_join(plan, step) || step.loop->reduced || step.loop->outputs.size() != 1 ||
        step.loop->outputs[0].buffer != read.buffer || pieces.size() == max_pieces)
      return {};
    pieces.push_back(step.loop->outputs.data());
  }
  return pieces;
}

/// The lengths into which the pieces cut the dimension; none if they lie otherwise.
std::vector<std::int64_t> cuts_along(const Place& read, int dim, const std::vector<const Place*>& pieces) {
  std::vector<std::int64_t> lengths;
  const std::int64_t across = product(read.shape) / read.shape[dim];
  for (std::int64_t start = 0; start < read.shape[dim]; start += lengths.back()) {
    const auto piece = std::find_if(pieces.begin(), pieces.end(), [&](const Place* each) {
      const std::int64_t length = product(each->shape) / across;
      return length > 0 && start + length <= read.shape[dim] &&
             length * std::abs(read.strides[dim]) >= min_run &&
             Mapping::find(*each, std::span<const Place* const>(), narrowed(read, dim, start, length));
    });
    if (piece == pieces.end()) return {};
    lengths.push_back(product((*piece)->shape) / across);
  }
  return lengths;
}

std::vector<Step> cut(const Step& whole, int dim, const std::vector<std::int64_t>& lengths) {
  std::vector<Step> steps;
  std::int64_t start = 0;
  for (const std::int64_t length : lengths) {
    Loop& loop = *steps.emplace_back(whole).loop;
    for_each_operand(loop, [&](Place& place) { place = narrowed(place, dim, start, length); });
    loop.shape[dim] = length;
    start += length;
  }
  return steps;
}

std::vector<Step> cut_by_arguments(const Plan& plan, const Order& order, int reader) {
  const Step& step = plan.steps()[reader];
  for (const Place& read : step.loop->arguments) {
    const std::vector<const Place*> pieces = pieces_of(plan, order, read, reader);
    for (int dim = 0; dim < read.shape.size() && pieces.size() > 1; ++dim) {
      const std::vector<std::int64_t> lengths = cuts_along(read, dim, pieces);
      if (lengths.size() > 1) return cut(step, dim, lengths);
    }
  }
  return {};
}

}  // namespace

void follow_pieces(Plan& plan) {
  // A map that is cut writes in pieces itself, so each round may carry the cuts one step further.
  constexpr int max_rounds = 4;
  for (int round = 0; round < max_rounds; ++round) {
    const Order order(plan);
    std::vector<std::pair<int, std::vector<Step>>> added;
    for (int i = 0; i < plan.step_count(); ++i) {
      const Step& step = plan.steps()[i];
      if (!may_join(plan, step) || step.loop->reduced || step.reach != launch::Reach::operands) continue;
      std::vector<Step> steps = cut_by_arguments(plan, order, i);
      if (steps.empty()) continue;
      plan.changed([&] { return fmt::format("cut [{}] into {} pieces", name_of(step), steps.size()); });
      added.emplace_back(i, std::move(steps));
    }
    if (added.empty()) return;
    for (const auto& each : added) plan.steps()[each.first] = {};
    plan.rebuild(std::move(added));
  }
}

}  // namespace kiln::schedule
