// Attention whose keys and values were repeated for each query head, by unsqueeze, expand and reshape. The
// kernel shares heads itself, so a decoding step need not copy its cache.

#include <algorithm>

#include "launch/steps/attention_work.h"
#include "schedule/passes/patterns/match.h"
#include "schedule/places.h"

namespace kiln::schedule {
namespace {

using launch::AttendWork;

struct Heads {
  /// With each head once. It may have another dtype.
  Value source;
  std::int64_t repeats = 1;
  /// The steps that repeat or convert it.
  std::vector<int> copies{};
};

bool is_forward_attention(const Step& step) {
  const AttendWork* work = step.bare<AttendWork>();
  return work != nullptr && !work->is_backward;
}

Heads distinct_heads(const Search& search, const Value& value) {
  const Place& place = value.place;
  if (place.strides[1] == 0) {
    Heads heads{value, place.shape[1]};
    heads.source.place.shape[1] = 1;
    return heads;
  }
  const Maker copy = Match(search).maker_at(search.order.last_writer(place, value.at));
  if (!is_float_copy(copy, place.dtype)) return {value};
  const Loop& loop = *search.plan.steps()[copy.step].loop;
  const std::optional<Mapping> mapping = Mapping::find(loop.outputs[0], loop, place);
  if (!mapping) return {value};
  Value source{mapping->carry(loop.arguments[0]), copy.step};
  Dims& shape = source.place.shape;
  Heads heads{value};
  if (!mapping->splits()) {
    // Of two conversions in a row, the first may round.
    heads = distinct_heads(search, source);
    if (source.place.dtype != place.dtype && heads.source.place.dtype != source.place.dtype) return {value};
  } else if (shape.size() == 5 && shape[1] * shape[2] == place.shape[1] && source.place.strides[2] == 0) {
    const std::int64_t repeats = shape[2];
    shape.erase(2);
    source.place.strides.erase(2);
    heads = {source, repeats};
  }
  heads.copies.push_back(copy.step);
  return heads;
}

std::string_view obstacle_to_sharing(const Search& search, const Heads& heads, int step) {
  if (!Match(search).lasts_until(heads.source, step)) return "their source is overwritten before it";
  const auto is_served = [&](int reader) {
    return is_forward_attention(search.plan.steps()[reader]) ||
           std::find(heads.copies.begin(), heads.copies.end(), reader) != heads.copies.end();
  };
  for (const int copy : heads.copies) {
    const Place& repeated = search.plan.steps()[copy].loop->outputs[0];
    const std::vector<int> readers = search.order.readers(repeated, copy);
    if (!search.plan.is_temporary(repeated) || !std::all_of(readers.begin(), readers.end(), is_served))
      return "the repeated heads are needed elsewhere";
  }
  return {};
}

}  // namespace

void find_grouped_heads(Search& search, int step) {
  constexpr std::string_view found = "attention with grouped heads";
  Plan& plan = search.plan;
  const Step& original = plan.steps()[step];
  if (!is_forward_attention(original)) return;
  const std::vector<Place>& operands = original.operands;
  if (operands[AttendWork::key].buffer == no_buffer || operands[AttendWork::value].buffer == no_buffer)
    return;
  const Heads keys = distinct_heads(search, {operands[AttendWork::key], step});
  if (keys.repeats == 1) return;
  const Heads values = distinct_heads(search, {operands[AttendWork::value], step});
  const Dims& queries = operands[AttendWork::query].shape;
  if (values.repeats != keys.repeats || queries[1] * queries[2] > launch::most_attention_rows) return;
  for (const Heads* heads : {&keys, &values}) {
    if (const std::string_view obstacle = obstacle_to_sharing(search, *heads, step); !obstacle.empty())
      return search.refuse(found, obstacle);
  }

  Step attention = original;
  std::vector<Step> steps = plan.record(original, [&] {
    const auto share = [&](Place& operand, const Heads& heads) {
      const Tensor source = plan.recording.tensor_at(heads.source.place).to(operand.dtype);
      operand = plan.recording.place_of(source.size(3) == 1 || source.stride(3) == 1 ? source
                                                                                     : source.contiguous());
    };
    share(attention.operands[AttendWork::key], keys);
    share(attention.operands[AttendWork::value], values);
  });
  steps.push_back(std::move(attention));
  search.replace(step, std::move(steps), found);
}

}  // namespace kiln::schedule
