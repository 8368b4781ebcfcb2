#include "launch/steps/epilogue.h"

#include <algorithm>

#include "launch/steps/call_record.h"
#include "launch/trace.h"
#include "launch/warm/notes.h"

namespace kiln::launch {

LoopEpilogue::LoopEpilogue(const Loop& loop, std::span<char* const> addresses)
    : joined_columns_(loop.shape[1]) {
  std::vector<const Place*> moving;
  for (const std::vector<Place>* places : {&loop.arguments, &loop.outputs}) {
    for (const Place& place : *places) {
      if (place.moves()) moving.push_back(&place);
    }
  }
  jit::Variant variant{.form = jit::Form::strided, .rank = 2};
  for (const Place* place : moving) {
    const std::int64_t step = place->strides[1];
    if (step == 0 || step == 1)
      variant.set_access(static_cast<int>(operands_.size()),
                         step == 1 ? jit::Access::dense : jit::Access::uniform);
    if (place->strides[0] != step * loop.shape[1]) joined_columns_ = 0;
    const std::int64_t unit = place->role == Role::counter ? 1 : element_size(place->dtype);
    operands_.push_back({place->strides[0] * unit, step * unit});
  }
  note_use(*loop.definition, loop.signature, variant);
  if (thread_options().general_only) variant = {};
  if (Recording* rehearsal = Recording::active()) {
    rehearsal->note_kernel(*loop.definition, loop.signature, variant);
    return;
  }
  kernel_ = reinterpret_cast<backend::CpuKernel>(
      find_kernel(*loop.definition, loop.signature, variant, Device()).kernel->function);

  words_ = {0, 0};
  for (const Role role : {Role::table, Role::number}) {
    for (const Place& place : loop.arguments) {
      if (place.role == role) words_.push_back(word_of(place, addresses));
    }
  }
  first_pointer_ = words_.size();
  for (const Place* place : moving) words_.push_back(word_of(*place, addresses));
  words_.push_back(2);
  for (const int dim : {1, 0}) {
    words_.insert(words_.end(), {static_cast<std::uint64_t>(loop.shape[dim]), 0});
    for (const Place* place : moving) words_.push_back(place->strides[dim]);
  }
}

void LoopEpilogue::apply(const void* work, std::int64_t row, std::int64_t rows, std::int64_t column,
                         std::int64_t columns) {
  const auto& self = *static_cast<const LoopEpilogue*>(work);
  if (rows == 0 || columns == 0) return;
  std::uint64_t words[Arguments::capacity];
  std::copy(self.words_.begin(), self.words_.end(), words);
  std::uint64_t* word = words + self.first_pointer_;
  for (const Moving& operand : self.operands_)
    *word++ += row * operand.row_bytes + column * operand.column_bytes;
  // The rank follows, and then each axis: its size, a word for GPUs, and the strides.
  const bool is_one_run = columns == self.joined_columns_;
  word[1] = is_one_run ? rows * columns : columns;
  word[3 + self.operands_.size()] = is_one_run ? 1 : rows;
  self.kernel_(words, 0, rows * columns);
}

}  // namespace kiln::launch
