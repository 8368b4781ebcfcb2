#include "ops/autocast/cache.h"

#include "autograd/history.h"
#include "core/capture.h"
#include "launch/warm/dry_run.h"

namespace kiln::ops::autocast {
namespace {

bool is_worth_keeping(const TensorImpl& tensor) {
  const autograd::Meta* meta = autograd::find_meta(tensor);
  // Writes to exposed memory count no version. A replay must cast again, and a dry run makes no values.
  return meta != nullptr && meta->requires_grad && !tensor.storage->is_exposed() &&
         Capture::of_thread() == nullptr && launch::DryRun::active() == nullptr;
}

}  // namespace

bool CastCache::Kept::serves(const Tensor& tensor, DType dtype) const {
  // A view of the values may have reached the user, as a result of einsum can.
  return source.defined() && Placement::of(source).is_that_of(tensor) &&
         impl(source).storage->version() == version && values.dtype() == dtype &&
         impl(values).storage->version() == 0 && !impl(values).storage->is_exposed() &&
         stream == &backend::current_stream(tensor.device());
}

Tensor CastCache::cast(const Tensor& tensor, DType dtype) {
  const TensorImpl& self = impl(tensor);
  if (!is_worth_keeping(self)) return tensor.to(dtype);
  if (kept_.size() >= size_to_sweep_at_) drop_unreachable();
  Kept& kept = kept_[&self];
  if (!kept.serves(tensor, dtype)) {
    const Tensor source = alias(tensor);
    kept = {source, self.storage->version(), source.to(dtype), &backend::current_stream(self.device)};
  }
  Tensor result = alias(kept.values);
  if (tracks(tensor))
    record("to_copy", {tensor}, {result}, {}, [](const Backward& given) { return Gradients{given.grad()}; });
  return result;
}

/// A long guard may see many leaves come and go.
void CastCache::drop_unreachable() {
  std::erase_if(kept_, [](const auto& entry) {
    return !entry.second.source.defined() || TensorImpl::of(entry.second.source)->storage->is_unique();
  });
  size_to_sweep_at_ = 2 * kept_.size() + 16;
}

}  // namespace kiln::ops::autocast
