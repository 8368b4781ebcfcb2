#include "schedule/programs/program.h"

namespace kiln::test {

Tensor make_given(const Given& given, bool is_dense, const Tensor& before) {
  if (given.kind == Given::Kind::alias) return before.detach();
  if (given.kind == Given::Kind::loan) {
    return from_blob(before.data_ptr(), before.shape(),
                     {before.dtype(), before.device(), before.stride(), [before](void* /*memory*/) {}});
  }
  const Tensor guarded = make(given.values, given.layout);
  return (is_dense ? guarded.clone() : guarded.detach()).requires_grad_(given.requires_grad);
}

Tensor run_instruction(const Instruction& instruction, const Tensors& slots) {
  std::vector<table::Keyword> keywords;
  for (const Argument& argument : instruction.arguments) {
    Tensors tensors;
    for (const Slot slot : argument.slots) tensors.push_back(slots.at(slot.index));
    const table::Value single = tensors.empty() ? argument.constant : table::Value(tensors[0]);
    keywords.push_back({argument.name, argument.is_list ? table::Value(tensors) : single});
  }
  return table::call(instruction.name, keywords).tensor();
}

Tensors Program::make_givens() const {
  Tensors tensors;
  for (const Given& given : givens)
    tensors.push_back(make_given(given, has_dense_givens, tensors.empty() ? Tensor() : tensors.back()));
  return tensors;
}

Tensors Program::run(const Tensors& given) const {
  Tensors slots(geometries.size());
  Tensors leaves;
  for (std::size_t i = 0; i < givens.size(); ++i) {
    slots[givens[i].slot.index] = given[i];
    if (givens[i].requires_grad) leaves.push_back(given[i]);
  }
  for (const Instruction& each : instructions) slots[each.result.index] = run_instruction(each, slots);
  Tensors results;
  for (const Slot slot : held) results.push_back(slots[slot.index].detach());
  if (!loss) return results;
  const Tensor& last = slots[loss->index];
  for (const Tensor& gradient : autograd::grad({last}, leaves, {last.detach()}, false, true)) {
    if (gradient.defined()) results.push_back(gradient);
  }
  return results;
}

std::string Program::listing() const {
  const auto name = [](Slot slot) { return "v" + std::to_string(slot.index); };
  const auto line = [&](Slot slot, const std::string& source) {
    const Geometry& geometry = geometries[slot.index];
    return name(slot) + " = " + source + "  # " + std::string(to_string(geometry.dtype)) +
           to_string(geometry.shape) + " by " + to_string(geometry.layout.strides) + "\n";
  };
  constexpr const char* kinds[] = {"input", "weight", "alias of the last", "loan of the last"};
  std::string text;
  for (const Given& given : givens) text += line(given.slot, kinds[static_cast<int>(given.kind)]);
  for (const Instruction& instruction : instructions) {
    std::string call;
    for (const Argument& argument : instruction.arguments) {
      call += (call.empty() ? "" : ", ") + argument.name + "=";
      if (argument.slots.empty()) call += to_string(argument.constant);
      for (const Slot slot : argument.slots) call += name(slot);
    }
    text += line(instruction.result, instruction.name + "(" + call + ")");
  }
  for (const Slot slot : held) text += "hold " + name(slot) + "\n";
  return loss ? text + "differentiate " + name(*loss) + "\n" : text;
}

}  // namespace kiln::test
