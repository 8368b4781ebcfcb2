#include "schedule/passes/patterns/match.h"

#include <algorithm>
#include <cmath>

#include "core/element.h"
#include "core/promotion.h"
#include "schedule/places.h"

namespace kiln::schedule {

Maker Match::maker_at(int step) const {
  if (step == no_step || !plan_.steps()[step].is_loop()) return {};
  const Loop& loop = *plan_.steps()[step].loop;
  if (loop.is_joined || loop.definition->is_backward || !loop.definition->kind.empty()) return {};
  Maker maker{.step = step, .definition = loop.definition, .reduced = loop.reduced.value_or(0)};
  maker.arguments.reserve(loop.arguments.size());
  for (const Place& argument : loop.arguments) maker.arguments.push_back({argument, step});
  return maker;
}

Maker Match::maker_of(const Value& value) {
  Maker maker = maker_at(order_.last_writer(value.place, value.at));
  if (maker.step == no_step) return {};
  const Loop& loop = *plan_.steps()[maker.step].loop;
  for (const Place& output : loop.outputs) {
    if (same_elements(output, value.place)) return maker;
    ++maker.output;
  }
  if (loop.reduced || loop.outputs.size() != 1) return {};
  const std::optional<Mapping> mapping = Mapping::find(loop.outputs[0], loop, value.place);
  if (!mapping) return {};
  if (mapping->splits()) {
    if (finer_shape.empty()) finer_shape = mapping->carry(loop.outputs[0]).shape;
    return {};
  }
  maker.output = 0;
  for (Value& argument : maker.arguments) argument.place = mapping->carry(argument.place);
  return maker;
}

std::optional<double> Match::number_in(const Value& value) {
  const Place& place = value.place;
  if (place.role == Role::number) return read_element(&place.offset, place.dtype).to<double>();
  if (!is_floating_point(place.dtype)) return std::nullopt;
  const int writer = order_.last_writer(place, value.at);
  const Maker quick = maker_at(writer);
  if (!quick.is("fill") && !(quick.is("copy") && element_count(quick.arguments[0].place) == 1))
    return std::nullopt;
  const Maker maker = maker_of(value);
  const std::optional<double> number = maker.step == writer ? number_in(maker.arguments[0]) : std::nullopt;
  return number ? std::optional(rounded_to(place.dtype, *number)) : std::nullopt;
}

std::optional<Scaled> Match::scaled_by(const Maker& maker) {
  const bool divides = maker.is("div");
  if (!divides && !maker.is("mul")) return std::nullopt;
  for (int i = 0; i < (divides ? 1 : 2); ++i) {
    const Value& value = maker.arguments[i];
    const std::optional<double> number = number_in(maker.arguments[1 - i]);
    if (number && std::isnormal(static_cast<float>(*number)) && value.place.role == Role::input &&
        is_floating_point(value.place.dtype))
      return Scaled{value, divides ? 1 / *number : *number};
  }
  return std::nullopt;
}

Value Match::uncopied(Value value) {
  for (;;) {
    const Maker maker = maker_of(value);
    if (!is_float_copy(maker, value.place.dtype)) return value;
    const DType source = maker.arguments[0].place.dtype;
    if (source != value.place.dtype && value.place.dtype != compute_dtype(source)) return value;
    value = maker.arguments[0];
  }
}

bool Match::are_same(const Value& a, const Value& b) {
  const Value x = uncopied(a);
  const Value y = uncopied(b);
  return x.place.buffer != no_buffer && same_elements(x.place, y.place) &&
         lasts_until(x.at < y.at ? x : y, std::max(x.at, y.at));
}

bool Match::lasts_until(const Value& value, int step) const {
  return !order_.is_written_between(value.place, value.at - 1, step);
}

std::string_view Match::obstacle(int last, std::span<const Value> inputs) const {
  const auto is_inside = [&](int step) {
    return step == last || std::find(taken_.begin(), taken_.end(), step) != taken_.end();
  };
  bool is_private = true;
  for (const int step : taken_) {
    for_each_place(plan_.steps()[step], [&](const Place& place) {
      if (!place.is_written) return;
      const std::vector<int> readers = order_.readers(place, step);
      is_private &= plan_.is_temporary(place) && std::all_of(readers.begin(), readers.end(), is_inside);
    });
  }
  if (!is_private) return "a value inside it is needed elsewhere";
  if (!std::all_of(inputs.begin(), inputs.end(), [&](const Value& each) { return lasts_until(each, last); }))
    return "an input is overwritten before its last step";
  return {};
}

bool is_float_copy(const Maker& maker, DType result) {
  return maker.is("copy") && maker.arguments[0].place.role == Role::input && is_floating_point(result) &&
         compute_dtype(maker.arguments[0].place.dtype) == compute_dtype(result);
}

double rounded_to(DType dtype, double number) {
  std::uint64_t bits = 0;
  write_element(&bits, dtype, number);
  return read_element(&bits, dtype).to<double>();
}

Place without_repeats(Place place) {
  for (int d = 0; d < place.shape.size(); ++d) {
    if (place.strides[d] == 0) place.shape[d] = 1;
  }
  return place;
}

}  // namespace kiln::schedule
