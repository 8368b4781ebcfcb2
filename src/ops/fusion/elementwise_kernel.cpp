// A user's elementwise kernel.

#include "autograd/history.h"
#include "kiln/kernel.h"
#include "launch/call.h"
#include "launch/interned.h"
#include "ops/elementwise/elementwise.h"
#include "ops/elementwise/operands.h"
#include "ops/fusion/user_kernel.h"

namespace kiln {
namespace {

/// "PREFIXaSUFFIX, PREFIXbSUFFIX".
std::string listed(const std::vector<std::string>& names, std::string_view prefix,
                   std::string_view suffix = {}) {
  std::string text;
  for (const std::string& name : names)
    text += fmt::format("{}{}{}{}", text.empty() ? "" : ", ", prefix, name, suffix);
  return text;
}

/// The user's statements as a function, and one for each output that returns its value. The compiler merges
/// the repeats.
std::string snippet_of(const UserKernel& kernel, jit::Type type) {
  const UserKernel::Fields& fields = kernel.fields;
  std::string text = fmt::format("#include \"user_math.h\"\nnamespace user {{\nusing T = {};\n{}",
                                 value_name(type), kernel.marked_preamble());
  text += fmt::format("KILN_INLINE void kiln_body({}, {}) {{\n{};\n}}\n", listed(fields.inputs, "T "),
                      listed(fields.outputs, "T& "), kernel.marked_source());
  for (std::size_t i = 0; i < fields.outputs.size(); ++i) {
    text +=
        fmt::format("KILN_INLINE T kiln_result{}({}) {{\n  T {};\n  kiln_body({}, {});\n  return {};\n}}\n",
                    i, listed(fields.inputs, "T "), listed(fields.outputs, "", "{}"),
                    listed(fields.inputs, ""), listed(fields.outputs, ""), fields.outputs[i]);
  }
  return text + "}  // namespace user";
}

void build_snippet(launch::RecipeBuilder& builder, const void* data) {
  const auto& kernel = *static_cast<const UserKernel*>(data);
  jit::Exprs inputs;
  for (std::size_t i = 0; i < kernel.fields.inputs.size(); ++i)
    inputs.push_back(builder.promoted_value(static_cast<int>(i)));
  builder.recipe().snippet = snippet_of(kernel, builder.compute_type());
  for (std::size_t i = 0; i < kernel.fields.outputs.size(); ++i) {
    builder.result(jit::call(fmt::format("user::kiln_result{}", i), builder.compute_type(), inputs));
  }
}

struct Snippet : UserKernel {
  explicit Snippet(std::string_view stored)
      : UserKernel(stored, {.name = {}, .build = build_snippet, .kind = "elementwise"}) {
    if (fields.inputs.empty() || fields.outputs.empty())
      fail(fields.name, "the kernel needs at least one input and one output");
  }
};

const launch::ReaderRegistration snippet_reader{
    "elementwise",
    [](std::string_view text) -> const launch::Definition& { return interned<Snippet>(text).definition; }};

/// Silence would leave a gradient short of this path.
void record_without_derivative(OpName name, List<Operand> inputs, TensorList results) {
  std::vector<Tensor> tensors;
  for (const Operand& input : inputs) {
    if (input.is_tensor()) tensors.push_back(input.tensor());
  }
  ops::record(name, tensors, results, {}, [name](const ops::Backward&) -> ops::Gradients {
    fail("backward",
         "the kernel {} has no derivative; call it from an autograd::Function, or detach its inputs", name);
  });
}

}  // namespace

ElementwiseKernel::ElementwiseKernel(const ElementwiseKernelOptions& options)
    : kernel_(&interned<Snippet>(UserKernel::to_text(
          {options.name, options.inputs, options.outputs, options.preamble, options.source}))),
      dtype_(options.dtype) {}

std::vector<Tensor> ElementwiseKernel::run(List<Operand> inputs) const {
  const OpName name = kernel_->fields.name;
  if (inputs.size() != kernel_->fields.inputs.size())
    fail(name, "expected {} inputs, got {}", kernel_->fields.inputs.size(), inputs.size());
  Promoter promoter;
  for (const Operand& input : inputs) promoter.add(ops::type_of(name, input));
  const DType dtype = dtype_.value_or(promoter.result());
  const ops::Meeting meeting(name, inputs);
  if (meeting.has_cpu_scalars()) {
    std::vector<Tensor> moved;
    return run(ops::on_device(inputs, meeting.device(), moved));
  }

  launch::Call call(kernel_->definition, meeting.device());
  for (const Operand& input : inputs) call.operand(input, compute_dtype(dtype));
  std::vector<Tensor> results(kernel_->fields.outputs.size());
  for (Tensor& result : results)
    call.output(result =
                    allocate_strided(meeting.shape(), meeting.result_strides(), dtype, meeting.device()));
  try {
    call.map(meeting.shape());
  } catch (const Error& error) {
    kernel_->rethrow(error);
  }
  if (meeting.needs_grad() && is_grad_enabled()) record_without_derivative(name, inputs, results);
  return results;
}

Tensor ElementwiseKernel::run_single(List<Operand> inputs) const {
  const std::size_t count = kernel_->fields.outputs.size();
  if (count != 1)
    fail(kernel_->fields.name, "the kernel has {} outputs; use run, which returns them all", count);
  return run(inputs)[0];
}

}  // namespace kiln
