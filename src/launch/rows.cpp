#include "launch/rows.h"

#include "core/element.h"
#include "core/promotion.h"
#include "launch/rows_layout.h"
#include "launch/steps/rows_work.h"

namespace kiln::launch {
namespace {

static_assert(templates::max_prologue_operands == jit::max_operands);

void describe_prologue(const Definition& definition, const RowPrologue& prologue,
                       templates::RowArguments& arguments) {
  if (prologue.inputs.size() + prologue.outputs.size() >= jit::max_operands)
    fail(definition.name, "a kernel takes at most {} tensors", jit::max_operands);
  if (arguments.inner != 1) fail(definition.name, "a prologue needs rows along the last dimensions");
  int i = 0;
  const auto add = [&](const RowPrologue::Operand& operand) {
    arguments.starts[i] = operand.start;
    arguments.row_strides[i] = operand.row_stride;
    arguments.column_strides[i++] = operand.column_stride;
  };
  for (const RowPrologue::Operand& input : prologue.inputs) add(input);
  // The kernel decides where each row of the first result goes.
  add({.tensor = {}, .column_stride = 1});
  for (const RowPrologue::Operand& output : prologue.outputs) add(output);
}

void give_prologue(Call& call, const RowPrologue& prologue) {
  for (const RowPrologue::Operand& input : prologue.inputs) {
    if (input.tensor.defined()) call.table(input.tensor);
  }
  for (const RowPrologue::Operand& output : prologue.outputs) call.written_table(output.tensor);
  for (const RowPrologue::Number& number : prologue.numbers)
    call.number(read_element(&number.bits, number.dtype), number.dtype);
}

}  // namespace

Dims parameter_sums_shape(RowOperation operation, const Tensor& input, int first) {
  const TensorImpl& self = impl(input);
  const RowKernel& kernel = row_kernel(operation);
  const RowLayout layout(kernel, self.shape, first, self.rank(), self.dtype, self.device, true);
  return {layout.parts, kernel.parameters, layout.arguments.length};
}

void run_rows(RowOperation operation, const RowOperands& operands, int first, int last,
              const RowPrologue* prologue) {
  if (RowsWork::defer(operation, operands, first, last)) return;
  const RowKernel& kernel = row_kernel(operation);
  const Definition& definition = prologue != nullptr ? *prologue->definition : row_definition(operation);
  const TensorImpl& model = impl(prologue != nullptr ? operands.result : operands.input);
  const DType dtype = prologue != nullptr ? prologue->dtype : model.dtype;
  const Device device = model.device;
  const auto scratch = [&](std::int64_t count, DType type) {
    return allocate(definition.name, count, type, device);
  };
  RowLayout layout(kernel, model.shape, first, last, dtype, device,
                   kernel.parameters != 0 && operands.weight.defined());
  templates::RowArguments& arguments = layout.arguments;

  Tensor computed;
  if (prologue != nullptr) {
    describe_prologue(definition, *prologue, arguments);
    computed = scratch(layout.holds_rows ? 0 : model.numel, dtype);
  }
  const Tensor& input = prologue != nullptr ? computed : operands.input;
  // It takes the place of a table that the operation does not have, so that every length has one kernel.
  const Tensor spare =
      layout.spare_bytes != 0 ? scratch(layout.spare_bytes / element_size(dtype), dtype) : Tensor();
  const bool has_targets = operands.targets.defined();
  Tensor divisor;
  if (operation == RowOperation::cross_entropy_backward) {
    divisor = operands.divisor.defined() ? operands.divisor : scratch(0, compute_dtype(dtype));
    arguments.has_class_weights = operands.weight.defined();
    arguments.grad_step = operands.grad.numel() != 1;
    arguments.is_mean = operands.divisor.defined();
  }
  arguments.ignore_index = operands.ignore_index;

  Call call(definition, device);
  const auto give = [&](const Tensor& read, const Tensor& written) {
    written.defined() ? call.written_table(written) : call.table(read.defined() ? read : input);
  };
  const Tensor none;
  if (prologue != nullptr) {
    for (const Tensor& table : prologue->tables) call.table(table);
  }
  give(input, computed);
  give(none, operands.result);
  give(operands.grad, kernel.has_grad ? none : spare);
  give(operands.weight, none);
  give(has_targets ? operands.targets : operands.bias, kernel.has_grad ? spare : none);
  give(divisor, operands.moments);
  if (prologue != nullptr) give_prologue(call, *prologue);
  call.number(operands.epsilon, compute_dtype(dtype)).promoted(dtype);
  call.attribute(0, operands.weight.defined() && !has_targets ? 1 : 0);
  call.attribute(1, operands.bias.defined() ? 1 : 0);
  call.attribute(2, operands.moments.defined() && !kernel.has_grad ? 1 : 0);
  for (; arguments.stage < layout.stages; ++arguments.stage) call.run_template(layout.geometry, arguments);
}

}  // namespace kiln::launch
