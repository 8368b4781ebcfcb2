#include "schedule/programs/draft.h"

#include <algorithm>

namespace kiln::test {
namespace {

Dims main_shape(Random& random) {
  const int rank = random.pick({0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 4, 4, 4});
  // Now and then enough for several threads, and for several blocks of a product.
  const bool is_large = !on_cuda() && random.chance(0.01);
  for (;;) {
    Dims shape;
    for (int d = 0; d < rank; ++d) {
      const int size = random.chance(0.015) ? 0 : random.pick({1, 2, 2, 3, 3, 4, 4, 5, 8, 9, 17});
      shape.push_back(is_large ? size * random.pick({1, 4, 13}) : size);
    }
    if (count_of(shape) <= (is_large ? 40'000 : 200)) return shape;
  }
}

void add_inputs(Draft& draft) {
  Random& random = draft.random;
  const Dims shape = main_shape(random);
  for (int i = 0; i < 2; ++i) {
    Given given{.values = random.array(shape, float32, {-2, 2}),
                .layout = random.chance(0.6) ? row_major(shape) : random.layout(shape),
                .requires_grad = draft.learns};
    if (i == 1 && !draft.learns && count_of(shape) != 0 && random.chance(0.15))
      given.kind = random.pick({Given::Kind::alias, Given::Kind::alias, Given::Kind::loan});
    draft.offer(draft.give(std::move(given)));
  }
}

/// Few may be held, since each choice needs other kernels.
void choose_held(Draft& draft, Slot likely) {
  const std::vector<Slot>& values = draft.values;
  const Slot other = values[draft.skeleton.integer(0, static_cast<std::int64_t>(values.size()) - 1)];
  draft.program.held = {values.back()};
  if (draft.random.chance(0.8)) draft.program.held.push_back(likely);
  if (draft.random.chance(0.3) && !draft.is_short) draft.program.held.push_back(other);
}

/// A write may have changed what backward needs.
void differentiate_if_possible(Program& program, Slot last) {
  program.loss = last;
  try {
    program.run(program.make_givens());
  } catch (const Error&) {
    program.loss.reset();
  }
}

bool spoil_an_index(Draft& draft) {
  for (Given& given : draft.program.givens) {
    if (given.slot.index != draft.indices[0].index || given.values.values.empty()) continue;
    given.values.values.back() = 100'000;
    return true;
  }
  return false;
}

}  // namespace

Slot Draft::pick() {
  const auto last = static_cast<std::int64_t>(values.size()) - 1;
  return values[skeleton.chance(0.5) ? last : skeleton.integer(0, last)];
}

Slot Draft::some_view(Slot slot) {
  const Dims shape = shape_of(slot);
  if (shape.empty() || random.chance(0.6)) return slot;
  const int dim = some_dim(slot);
  const std::int64_t size = shape[dim];
  switch (random.integer(0, 7)) {
    case 0:
      return size == 0 ? slot : call("select", {{"input", slot}, {"dim", dim}, {"index", size / 2}});
    case 1:
      return reshape(slot, {count_of(shape)});
    case 2: {
      Dims wider = shape;
      wider.insert(0, 2);
      return shape.size() > 3 ? slot : call("expand", {{"input", slot}, {"size", wider}});
    }
    case 3:
    case 4:
      return call("permute", {{"input", slot}, {"dims", random.permutation(shape.size())}});
    default: {
      const std::int64_t start = random.integer(0, size / 2);
      const std::int64_t length = random.integer((size - start) / 2, size - start);
      return slice(slot, dim, start, length, random.pick({1, 1, 2}));
    }
  }
}

Slot Draft::fitted(Slot slot, const Dims& shape) {
  const std::int64_t count = count_of(shape_of(slot));
  if (shape_of(slot) == shape && random.chance(0.8)) return slot;
  if (count == count_of(shape) && (count == 0 || random.chance(0.6))) return reshape(slot, shape);
  if (count == 0) return unary("sum", slot);
  while (shape_of(slot).size() > shape.size())
    slot = call("select", {{"input", slot}, {"dim", some_dim(slot)}, {"index", -1}});
  const int rank = shape_of(slot).size();
  if (rank > 1 && random.chance(0.3))
    slot = call("permute", {{"input", slot}, {"dims", random.permutation(rank)}});
  for (int d = 0; d < rank; ++d) {
    const std::int64_t size = shape_of(slot)[d];
    const std::int64_t wanted = shape[shape.size() - rank + d];
    const std::int64_t length = size >= wanted && wanted != 0 && random.chance(0.9) ? wanted : 1;
    if (length != size) slot = slice(slot, d, random.integer(0, size - length), length);
  }
  return slot;
}

Slot Draft::with_rank(Slot slot, int rank) {
  Dims shape = shape_of(slot);
  while (shape.size() < rank) shape.insert(0, 1);
  while (shape.size() > rank) {
    shape[1] *= shape[0];
    shape.erase(0);
  }
  if (std::find(shape.begin() + 1, shape.end(), 0) == shape.end())
    return shape == shape_of(slot) ? slot : reshape(slot, shape);
  return call("expand", {{"input", unary("sum", slot)}, {"size", Dims::filled(rank, 2)}});
}

void Draft::write(const std::string& name, std::vector<Argument> arguments) {
  try {
    call(name, std::move(arguments));
  } catch (const Error& error) {
    if (std::string_view(error.what()).find("but the form is") != std::string_view::npos) throw;
  }
}

RandomProgram random_program(const ProgramChoice& choice) {
  Draft draft(choice.seed << 32 | choice.number);
  const std::span<const Fragment> plain = plain_fragments();
  const std::span<const Fragment> rich = rich_fragments();
  const auto add_one_of = [&](std::span<const Fragment> fragments) {
    fragments[draft.skeleton.integer(0, static_cast<std::int64_t>(fragments.size()) - 1)](draft);
  };
  const Fragment lead = rich[choice.skeleton % rich.size()];
  const bool is_short = draft.is_short = choice.skeleton < static_cast<int>(rich.size());
  // A fragment that is listed twice has one short skeleton.
  const auto number = is_short ? std::find(rich.begin(), rich.end(), lead) - rich.begin() : choice.skeleton;
  draft.skeleton = Random(~(choice.seed << 32 | number));
  draft.learns = is_short ? choice.skeleton == 0 : draft.skeleton.chance(0.15);
  const bool is_for_model = !draft.learns && draft.random.chance(0.5);
  // A model copies an input that has gaps, which may change the order of a sum.
  draft.program.has_dense_givens = is_for_model || draft.random.chance(0.3);

  add_inputs(draft);
  for (std::int64_t i = is_short ? 0 : draft.skeleton.integer(0, 3); i > 0; --i) add_one_of(plain);
  lead(draft);
  const Slot led = draft.values.back();
  for (std::int64_t i = is_short ? 1 : draft.skeleton.integer(1, 3); i > 0; --i)
    add_one_of(!is_short && draft.skeleton.chance(0.25) ? rich : plain);
  choose_held(draft, led);
  if (draft.tracks(draft.values.back())) differentiate_if_possible(draft.program, draft.values.back());
  const bool has_fault = !draft.indices.empty() && draft.random.chance(0.2) && spoil_an_index(draft);
  return {std::move(draft.program), is_for_model, has_fault};
}

}  // namespace kiln::test
