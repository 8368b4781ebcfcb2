// The derivative of a fused kernel. See Note [Kernels by shape] in entries.h.

#include "ops/fusion/gradient.h"

#include "kiln/creation.h"
#include "launch/warm/notes.h"
#include "ops/fusion/recipes.h"

namespace kiln::ops::fusion {
namespace {

/// Computes a program's gradients from those of its results, which broadcast to the shape.
class GradientPass {
 public:
  GradientPass(const TypedProgram& typed, List<Operand> arguments, const Dims& shape,
               const std::optional<Reduction>& reduction, std::span<const Tensor> result_grads, Device device)
      : typed_(typed),
        arguments_(arguments),
        shape_(shape),
        reduction_(reduction),
        result_grads_(result_grads),
        device_(device),
        grads_(arguments.size()) {
    for (std::size_t i = 0; i < result_grads.size(); ++i) given_ |= result_grads[i].defined() ? bit(i) : 0;
  }

  Mask given() const { return given_; }

  /// One for each argument, in its own shape or still in the whole one.
  Gradients run(const std::vector<Mask>& batches) && {
    for (const Mask batch : batches) run_batch(batch);
    return std::move(grads_);
  }

 private:
  /// The dimensions along which the argument repeats.
  DimMask repeated_dims(std::size_t argument) const {
    const Dims& own = arguments_[argument].tensor().shape();
    const int lead = shape_.size() - own.size();
    DimMask mask = 0;
    for (int d = 0; d < shape_.size(); ++d) {
      if (shape_[d] != (d < lead ? 1 : own[d - lead])) mask |= DimMask{1} << d;
    }
    return mask;
  }

  void run_batch(Mask batch) {
    Mask whole = 0;
    for (std::size_t i = 0; i < grads_.size(); ++i) {
      if (has_bit(batch, i) && repeated_dims(i) == 0) whole |= bit(i);
    }
    // Where most gradients have the whole shape anyway, the others' at most double the memory, and a pass for
    // each would cost more than summing those afterwards.
    if (whole == batch || (count_of(whole) > 1 && 2 * count_of(whole) >= count_of(batch))) return map(batch);
    for (std::size_t i = 0; i < grads_.size(); ++i) {
      if (has_bit(whole, i)) map(bit(i));
      if (has_bit(batch, i) && !grads_[i].defined()) sum(batch, repeated_dims(i));
    }
  }

  void add_inputs(launch::Call& call, Mask wanted) const {
    add_arguments(call, arguments_, reduction_);
    for (const Tensor& grad : result_grads_) {
      if (grad.defined()) call.input(grad);
    }
    call.attribute(zero_dim_attribute, typed_.typing.zero_dim)
        .attribute(wanted_attribute, wanted)
        .attribute(given_attribute, given_);
  }

  void map(Mask wanted) {
    std::vector<Layout> layouts;
    for (const Operand& argument : arguments_) {
      if (argument.is_tensor()) layouts.push_back(impl(argument.tensor()).layout());
    }
    const Dims strides = strides_like(shape_, layouts);
    launch::Call call(typed_.program.backward(), device_);
    add_inputs(call, wanted);
    for (std::size_t i = 0; i < grads_.size(); ++i) {
      if (!has_bit(wanted, i)) continue;
      grads_[i] = allocate_strided(shape_, strides, arguments_[i].tensor().dtype(), device_);
      call.output(grads_[i]);
    }
    call.map(shape_);
  }

  /// Sums all of the batch, and keeps the gradients of the arguments that repeat along just those dimensions.
  /// A kernel for only these would save little, and a bundle would need one for every subset.
  void sum(Mask batch, DimMask dims) {
    const Reduction over(shape_, dims, true);
    launch::Call call(typed_.program.summing_backward(), device_);
    add_inputs(call, batch);
    std::vector<Tensor> sums(grads_.size());
    for (std::size_t i = 0; i < grads_.size(); ++i) {
      if (has_bit(batch, i)) sums[i] = over.add_output(call, arguments_[i].tensor().dtype(), device_);
    }
    over.run(call);
    for (std::size_t i = 0; i < grads_.size(); ++i) {
      if (has_bit(batch, i) && repeated_dims(i) == dims)
        grads_[i] = sums[i].view(arguments_[i].tensor().shape());
    }
  }

  const TypedProgram& typed_;
  List<Operand> arguments_;
  const Dims& shape_;
  const std::optional<Reduction>& reduction_;
  std::span<const Tensor> result_grads_;
  Device device_;
  Mask given_ = 0;
  Gradients grads_;
};

/// What backward needs besides the saved tensors.
struct FusedDerivative {
  TypedProgram typed;
  Mask tracked;
  Dims shape;
  std::optional<Reduction> reduction;
  std::vector<Scalar> numbers;

  Gradients operator()(const Backward& backward) const {
    std::vector<Operand> arguments;
    Mask wanted = 0;
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      const Tensor& saved = backward.saved(i);
      arguments.push_back(saved.defined() ? Operand(saved) : Operand(numbers[i]));
      if (backward.needs(i)) wanted |= bit(i);
    }
    for (Tensor& grad : backward.grads) {
      if (reduction && grad.defined()) grad = reduction->unsqueezed(grad);
    }
    const Device device = backward.node.outputs[0].device;
    GradientPass pass(typed, arguments, shape, reduction, backward.grads, device);
    const std::vector<Mask> batches = typed.batches(pass.given(), wanted);
    // A run that was recorded with slices can foresee only the whole derivative.
    const bool is_whole = wanted == tracked && pass.given() == typed.differentiable(tracked);
    if (batches.empty() || (typed.typing.is_uneven && !is_whole))
      return by_slices(arguments, backward.grads, wanted, device);
    if (launch::is_noting()) note_backward(typed, pass.given(), wanted);
    return std::move(pass).run(batches);
  }

  Gradients by_slices(List<Operand> arguments, std::span<const Tensor> result_grads, Mask wanted,
                      Device device) const {
    Gradients totals(arguments.size());
    for (std::size_t result = 0; result < result_grads.size(); ++result) {
      if (!result_grads[result].defined()) continue;
      const TypedProgram slice = typed.slice(result);
      const std::vector<int>& used = typed.program.slices()[result].arguments;
      const std::vector<Operand> own = select<Operand>(arguments, used);
      if (launch::is_noting()) note_backward(slice, bit(0), select_bits(wanted, used));
      const Gradients parts =
          GradientPass(slice, own, shape, reduction, result_grads.subspan(result, 1), device)
              .run(slice.batches(bit(0), select_bits(wanted, used)));
      for (std::size_t i = 0; i < parts.size(); ++i) {
        if (!parts[i].defined()) continue;
        const Tensor part = parts[i].sum_to_size(own[i].tensor().shape());
        Tensor& total = totals[used[i]];
        total = total.defined() ? total.add(part) : part;
      }
    }
    for (std::size_t i = 0; i < totals.size(); ++i) {
      if (has_bit(wanted, i) && !totals[i].defined()) totals[i] = zeros_like(arguments[i].tensor());
    }
    return totals;
  }
};

}  // namespace

void record_gradient(const TypedProgram& typed, List<Operand> arguments, const Dims& shape,
                     const std::optional<Reduction>& reduction, std::vector<Tensor>& results) {
  FusedDerivative derivative{typed, tracked_among(arguments), shape, reduction, {}};
  const Mask differentiable = typed.differentiable(derivative.tracked);
  std::vector<Tensor> inputs;
  for (const Operand& argument : arguments) {
    inputs.push_back(argument.is_tensor() ? argument.tensor() : Tensor());
    derivative.numbers.push_back(argument.number());
  }
  record(fuse_op, inputs, results, inputs, std::move(derivative));
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (has_bit(typed.wide & ~differentiable, i)) results[i] = results[i].detach();
  }
}

}  // namespace kiln::ops::fusion
