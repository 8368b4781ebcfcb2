#include "ops/fusion/entries.h"

#include <algorithm>

#include "launch/interned.h"
#include "launch/warm/catalogue.h"
#include "launch/warm/notes.h"
#include "ops/fusion/recipes.h"

namespace kiln::ops::fusion {
namespace {

using launch::ManifestEntry;
using launch::Role;
using launch::Signature;

template <const launch::Definition& (Program::*kernel)() const>
const launch::Definition& read_kernel(std::string_view text) {
  return (interned<Program>(text).*kernel)();
}

const launch::ReaderRegistration forward_reader{forward_kind, read_kernel<&Program::forward>};
const launch::ReaderRegistration backward_reader{backward_kind, read_kernel<&Program::backward>};
const launch::ReaderRegistration summing_reader{summing_backward_kind,
                                                read_kernel<&Program::summing_backward>};

/// `results` are those for which the signature has a slot after the arguments: an output or a given gradient.
TypedProgram typed_by(const ManifestEntry& entry, Mask results) {
  const Signature& signature = entry.signature;
  // This refuses a signature that lacks a slot.
  launch::make_recipe(launch::read_definition(entry.name, entry.text), signature);
  const auto& program = interned<Program>(entry.text);
  std::vector<OperandType> arguments;
  arguments.reserve(program.graph().arity);
  for (int i = 0; i < program.graph().arity; ++i)
    arguments.push_back(
        argument_type(signature.role(i), signature.dtype(i), signature.attribute(zero_dim_attribute), i));
  TypedProgram typed{program, program.typing(arguments), 0};
  int slot = typed.argument_signature().size();
  for (std::size_t i = 0; i < typed.typing.results.size() && slot < signature.size(); ++i) {
    if (has_bit(results, i) && signature.dtype(slot++) != typed.typing.results[i]) typed.wide |= bit(i);
  }
  return typed;
}

template <class Visit>
void visit_backward_of_slices(const TypedProgram& typed, Mask given, Mask wanted, const Visit& visit) {
  if (!typed.typing.is_uneven) return;
  for (std::size_t result = 0; result < typed.typing.results.size(); ++result) {
    if (!has_bit(given, result)) continue;
    const TypedProgram slice = typed.slice(result);
    for (const Mask batch :
         slice.batches(bit(0), select_bits(wanted, typed.program.slices()[result].arguments)))
      visit(slice.program.backward(), slice.backward_signature(bit(0), batch));
  }
}

std::vector<ManifestEntry> forward_companions(const ManifestEntry& entry) {
  const TypedProgram typed = typed_by(entry, ~0);
  std::vector<ManifestEntry> companions;
  for (std::size_t result = 0; typed.typing.is_uneven && result < typed.typing.results.size(); ++result) {
    const TypedProgram slice = typed.slice(result);
    companions.push_back(launch::manifest_entry(slice.program.forward(), slice.forward_signature()));
  }
  return companions;
}

std::vector<ManifestEntry> backward_companions(const ManifestEntry& entry) {
  const Mask given = entry.signature.attribute(given_attribute);
  const Mask wanted = entry.signature.attribute(wanted_attribute);
  const TypedProgram typed = typed_by(entry, given);
  std::vector<ManifestEntry> companions;
  const auto add = [&](const launch::Definition& definition, const Signature& signature) {
    companions.push_back(launch::manifest_entry(definition, signature));
  };
  visit_backward_of_slices(typed, given, wanted, add);
  // A lone tensor is never broadcast.
  if (count_of(typed.typing.tensors) < 2) return companions;
  add(typed.program.summing_backward(), entry.signature);
  for (int i = 0; i < typed.program.graph().arity; ++i) {
    if (has_bit(wanted, i)) add(typed.program.backward(), typed.backward_signature(given, bit(i)));
  }
  return companions;
}

const launch::CompanionRegistration forward_companions_registration{forward_kind, forward_companions};
const launch::CompanionRegistration backward_companions_registration{backward_kind, backward_companions};

}  // namespace

TypedProgram TypedProgram::slice(std::size_t result) const {
  const Program::Slice& own = program.slices()[result];
  return {*own.program, own.program->typing(select<OperandType>(typing.arguments, own.arguments)),
          has_bit(wide, result) ? bit(0) : 0};
}

Mask TypedProgram::differentiable(Mask tracked) const {
  Mask results = 0;
  for (std::size_t i = 0; i < typing.results.size(); ++i) {
    // What a later kernel wants of its arguments must not depend on whether this one was sliced.
    const bool is_constant = has_bit(wide, i) && (program.used_by(i) & tracked) == 0;
    if (is_floating_point(typing.results[i]) && !is_constant) results |= bit(i);
  }
  return results;
}

std::vector<Mask> TypedProgram::batches(Mask given, Mask wanted) const {
  const int slots = program.graph().arity + (program.graph().reduces() ? 1 : 0);
  const int room =
      std::min(jit::max_operands - count_of(typing.tensors), Signature::max_slots - slots) - count_of(given);
  std::vector<Mask> all;
  for (int i = 0; room > 0 && i < program.graph().arity; ++i) {
    if (!has_bit(wanted, i)) continue;
    if (all.empty() || count_of(all.back()) == room) all.push_back(0);
    all.back() |= bit(i);
  }
  return all;
}

Signature TypedProgram::argument_signature() const {
  Signature signature;
  for (const OperandType& type : typing.arguments)
    signature.add(type.standing == Standing::number ? Role::number : Role::input, type.dtype);
  if (program.graph().reduces()) signature.add(Role::number, float64);
  signature.set_attribute(zero_dim_attribute, typing.zero_dim);
  return signature;
}

Signature TypedProgram::forward_signature() const {
  Signature signature = argument_signature();
  for (std::size_t i = 0; i < typing.results.size(); ++i) signature.add(Role::output, typing.stored(i, wide));
  return signature;
}

Signature TypedProgram::backward_signature(Mask given, Mask wanted) const {
  Signature signature = argument_signature();
  for (std::size_t i = 0; i < typing.results.size(); ++i) {
    if (has_bit(given, i)) signature.add(Role::input, typing.stored(i, wide));
  }
  for (std::size_t i = 0; i < typing.arguments.size(); ++i) {
    if (has_bit(wanted, i)) signature.add(Role::output, typing.arguments[i].dtype);
  }
  signature.set_attribute(wanted_attribute, wanted);
  signature.set_attribute(given_attribute, given);
  return signature;
}

Mask tracked_among(List<Operand> arguments) {
  Mask tracked = 0;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].is_tensor() && tracks(arguments[i].tensor())) tracked |= bit(i);
  }
  return tracked;
}

void note_undivided(const Program& program, List<Operand> arguments, Mask wide) {
  const TypedProgram typed{program, program.typing_of(arguments), wide};
  launch::note_use(program.forward(), typed.forward_signature());
  const Mask tracked = tracked_among(arguments);
  const Mask given = typed.differentiable(tracked);
  if (given != 0) note_backward(typed, given, tracked);
}

void note_backward(const TypedProgram& typed, Mask given, Mask wanted) {
  for (const Mask batch : typed.batches(given, wanted))
    launch::note_use(typed.program.backward(), typed.backward_signature(given, batch));
  visit_backward_of_slices(typed, given, wanted,
                           [](const launch::Definition& definition, const Signature& signature) {
                             launch::note_use(definition, signature);
                           });
}

}  // namespace kiln::ops::fusion
