#include "ops/autocast/autocast.h"

#include <forward_list>

#include "ops/autocast/cache.h"
#include "ops/autocast/lists.h"

namespace kiln::ops {
namespace {

using autocast::Rule;

bool is_castable(const TensorImpl* tensor, DeviceType type) {
  return tensor != nullptr && tensor->device.type() == type && is_floating_point(tensor->dtype) &&
         tensor->dtype != float64;
}

/// A CPU tensor beside those of a GPU counts as a number.
DeviceType device_type_of(List<const Tensor*> tensors) {
  for (const Tensor* tensor : tensors) {
    if (tensor->defined() && tensor->is_cuda()) return DeviceType::cuda;
  }
  return DeviceType::cpu;
}

std::optional<DType> widest_dtype(List<const Tensor*> tensors, DeviceType type) {
  std::optional<DType> widest;
  for (const Tensor* tensor : tensors) {
    if (is_castable(TensorImpl::of(*tensor), type))
      widest = promote_types(widest.value_or(tensor->dtype()), tensor->dtype());
  }
  return widest;
}

}  // namespace

struct Autocast::Entered {
  AutocastState settings;
  DeviceType type;
  std::optional<DType> dtype;
  std::forward_list<Tensor> casts{};
  std::vector<Operand> operands{};
};

Autocast::Autocast(OpName op, List<Operand> operands) {
  if (!autocast::may_be_on()) return;
  std::vector<const Tensor*> tensors;
  for (const Operand& operand : operands) {
    if (operand.is_tensor()) tensors.push_back(&operand.tensor());
  }
  enter(op, tensors);
}

void Autocast::enter(OpName op, List<const Tensor*> tensors) {
  AutocastState& settings = autocast::thread_state().settings;
  if (!settings.is_enabled(DeviceType::cpu) && !settings.is_enabled(DeviceType::cuda)) return;
  const DeviceType type = device_type_of(tensors);
  const Rule rule = settings.is_enabled(type) ? autocast::rule_of(op, type) : Rule::none;
  if (rule == Rule::banned) {
    fail(op,
         "cannot run under autocast on a GPU, where a half type would not hold its gradient; drop the "
         "sigmoid before it and use {}_with_logits, or turn autocast off around it",
         op);
  }
  std::optional<DType> dtype;
  if (rule == Rule::lower) dtype = settings.dtype(type);
  if (rule == Rule::full) dtype = float32;
  if (rule == Rule::widest) dtype = widest_dtype(tensors, type);
  entered_ = new Entered{settings, type, dtype};
  settings = {};
}

void Autocast::leave() noexcept {
  autocast::thread_state().settings = entered_->settings;
  delete entered_;
}

std::optional<DType> Autocast::target_of(const Tensor& tensor) const {
  const TensorImpl* self = TensorImpl::of(tensor);
  return is_castable(self, entered_->type) && self->dtype != entered_->dtype ? entered_->dtype : std::nullopt;
}

const Tensor& Autocast::converted(const Tensor& tensor) const {
  const std::optional<DType> dtype = target_of(tensor);
  if (!dtype) return tensor;
  if (*dtype == float32 || !entered_->settings.is_cache_enabled())
    return entered_->casts.emplace_front(tensor.to(*dtype));
  autocast::CastCache*& cache = autocast::thread_state().cache;
  if (cache == nullptr) cache = new autocast::CastCache;
  return entered_->casts.emplace_front(cache->cast(tensor, *dtype));
}

List<Operand> Autocast::converted(List<Operand> operands) const {
  entered_->operands.assign(operands.begin(), operands.end());
  for (Operand& operand : entered_->operands) {
    if (operand.is_tensor()) operand = converted(operand.tensor());
  }
  return entered_->operands;
}

std::vector<Tensor> Autocast::each(TensorList tensors) const {
  std::vector<Tensor> results;
  results.reserve(tensors.size());
  for (const Tensor& tensor : tensors) results.push_back((*this)(tensor));
  return results;
}

}  // namespace kiln::ops
