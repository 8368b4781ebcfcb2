#include "ops/fusion/joined.h"

#include <algorithm>

#include "launch/interned.h"
#include "launch/warm/notes.h"
#include "ops/fusion/checks.h"
#include "ops/fusion/entries.h"

namespace kiln::ops::fusion {
namespace {

constexpr std::string_view joined_kind = "fuse.joined";

const launch::ReaderRegistration joined_reader{
    joined_kind,
    [](std::string_view text) -> const launch::Definition& { return interned<Joined>(text).definition(); }};

/// Whether each is the same over the reduced dimensions, and makes no result larger.
bool are_per_result(List<Operand> others, const Dims& result_shape, Device device) {
  return std::all_of(others.begin(), others.end(), [&](const Operand& other) {
    return !other.is_tensor() ||
           (other.tensor().device() == device && broadcasts_to(other.tensor().shape(), result_shape));
  });
}

/// The sequel as it is for the totals of this call.
TypedProgram typed_sequel(const Join& join, const Typing& reduction, bool has_dims, List<Operand> others) {
  OperandType types[max_kernel_arguments];
  DType held[max_kernel_arguments];
  std::size_t count = 0;
  for (const Operand& other : others) {
    held[count] = float32;
    types[count++] = type_of(fuse_op, other);
  }
  for (const int total : join.totals) {
    held[count] = held_for(reduction.results[total]);
    types[count++] = {compute_dtype(reduction.results[total]),
                      has_dims ? Standing::dimensioned : Standing::zero_dim};
  }
  const Program& program = join.sequel->holding({held, count});
  return {program, program.typing({types, count}), join.sequel_wide};
}

/// See Note [Kernels by shape] in entries.h.
void note_both_ways(const Joined& kernel, const TypedProgram& reduction, const TypedProgram& sequel,
                    const Join& join, std::span<const DType> outputs) {
  launch::note_use(reduction.program.forward(), reduction.forward_signature());
  launch::note_use(sequel.program.forward(), sequel.forward_signature());
  launch::Signature signature = reduction.argument_signature();
  const launch::Signature others = sequel.argument_signature();
  for (int i = 0; i + std::ssize(join.totals) < others.size(); ++i)
    signature.add(others.role(i), others.dtype(i));
  for (const DType dtype : outputs) signature.add(launch::Role::output, dtype);
  signature.set_attribute(sequel_zero_dim_attribute, sequel.typing.zero_dim);
  signature.set_attribute(kept_attribute, join.kept);
  launch::note_use(kernel.definition(), signature);
}

/// Whether the reduction's results have dimensions, were they all as large as the largest.
bool leaves_dims(List<Operand> arguments, const ClosingDims& closing) {
  int rank = 0;
  for (const Operand& argument : arguments) {
    if (argument.is_tensor()) rank = std::max<int>(rank, argument.tensor().dim());
  }
  return closing.keepdim ? rank > 0 : !closing.dims.empty() && rank > closing.dims.size();
}

}  // namespace

Joined::Joined(std::string_view text)
    : text_(text),
      digest_(digest_of(text)),
      graphs_(parse_joined(text)),
      definition_{.name = fuse_op,
                  .part = digest_,
                  .build = build_joined,
                  .data = &graphs_,
                  .kind = joined_kind,
                  .text = text_} {}

std::optional<Join::Results> Join::try_run(const Program& first, List<Operand> arguments,
                                           const Request& request, List<Operand> others) const {
  const TypedProgram reduction{first, first.typing_of(arguments), request.wide};
  const TypedProgram second =
      typed_sequel(*this, reduction.typing, leaves_dims(arguments, request.closing), others);
  const Joined& kernel = *kernels.find_or_add({&first, &second.program}, [&] {
    return &interned<Joined>(to_text(JoinedGraphs{first.graph(), second.program.graph(), totals}));
  });
  DType dtypes[jit::max_operands];
  std::size_t outputs = 0;
  for (std::size_t i = 0; i < reduction.typing.results.size(); ++i) {
    if (has_bit(kept, i)) dtypes[outputs++] = reduction.typing.stored(i, request.wide);
  }
  for (std::size_t i = 0; i < second.typing.results.size(); ++i)
    dtypes[outputs++] = second.typing.stored(i, sequel_wide);
  if (launch::is_noting()) note_both_ways(kernel, reduction, second, *this, {dtypes, outputs});

  if (!first.have_one_shape(reduction.typing, arguments)) return std::nullopt;
  const Meeting meeting(fuse_op, arguments);
  Extent extent(first.graph(), meeting, request.closing);
  if (meeting.has_cpu_scalars() || !are_per_result(others, extent.result_shape(), meeting.device()))
    return std::nullopt;
  check_call(first.graph(), reduction.typing.steps, reduction.typing.checked_at_each_call, arguments);
  check_call(second.program.graph(), second.typing.steps, second.typing.checked_at_each_call, others);

  launch::Call call(kernel.definition(), meeting.device());
  add_arguments(call, arguments, extent.reduction());
  for (const Operand& other : others) {
    if (other.is_tensor()) {
      extent.add_per_result(call, other.tensor());
    } else {
      call.number(other.number(), other.number().dtype());
    }
  }
  call.attribute(zero_dim_attribute, reduction.typing.zero_dim)
      .attribute(sequel_zero_dim_attribute, second.typing.zero_dim)
      .attribute(kept_attribute, kept);
  return Results{extent.run(call, {dtypes, outputs}, request.place), &second.typing};
}

}  // namespace kiln::ops::fusion
