#include "launch/steps/image_work.h"

#include <algorithm>

#include "launch/steps/recording.h"

namespace kiln::launch {
namespace {

bool is_only_channels_last(const Tensor& images) {
  return images.defined() && images.dim() == 4 && !images.is_contiguous() &&
         resembles_channels_last(images.shape(), images.stride());
}

void copy_images(const Tensor& to, const Tensor& from) {
  static const Definition& copy = *find_definitions("copy").front();
  Call(copy, to.device()).input(from).output(to).map(to.shape());
}

/// If the layout pass has made any of the images channels-last, stand-ins in that format for the others.
class OneFormat {
 public:
  /// `written` has a bit for each that is written, which is then not read.
  OneFormat(std::span<const Tensor> images, unsigned written)
      : given_(images), own_(images.begin(), images.end()), written_(written) {
    is_last = std::any_of(images.begin(), images.end(), is_only_channels_last);
    for (std::size_t i = 0; i < images.size() && is_last; ++i) {
      if (!images[i].defined()) continue;
      const TensorImpl& self = impl(images[i]);
      const Dims strides = format_strides("schedule", self.shape, channels_last);
      if (is_channels_last(self.shape, self.strides)) {
        own_[i] = alias("schedule", images[i], self.shape, strides, self.offset, self.dtype);
        written_ &= ~(1U << i);
      } else {
        own_[i] = allocate_strided(self.shape, strides, self.dtype, self.device);
        if ((written >> i & 1) == 0) copy_images(own_[i], images[i]);
      }
    }
  }

  const Tensor& operator[](std::size_t i) const { return own_[i]; }

  void write_back() const {
    for (std::size_t i = 0; i < own_.size() && is_last; ++i) {
      if ((written_ >> i & 1) != 0 && own_[i].defined()) copy_images(given_[i], own_[i]);
    }
  }

  bool is_last = false;

 private:
  std::span<const Tensor> given_;
  std::vector<Tensor> own_;
  unsigned written_;
};

}  // namespace

bool BatchNormWork::defer(const Definition& definition, const NormOperands& operands) {
  Recording* recording = Recording::keeping();
  if (recording == nullptr) return false;
  const bool is_backward = definition.is_backward;
  const bool updates = operands.training && !is_backward;
  const Given tensors[] = {operands.input,
                           written(operands.output),
                           operands.other,
                           operands.grad,
                           written(operands.masked),
                           {operands.saved, !is_backward, is_backward},
                           {operands.weight, is_backward, !is_backward},
                           {operands.bias, is_backward, !is_backward},
                           {operands.running_mean, updates},
                           {operands.running_var, updates},
                           {operands.batches, updates}};
  recording->add(std::make_shared<BatchNormWork>(definition, operands), tensors);
  return true;
}

void BatchNormWork::run(std::span<const Tensor> tensors) const {
  const OneFormat images(tensors.first(saved), 1U << output | 1U << masked);
  NormOperands operands = options;
  operands.input = images[input];
  operands.output = images[output];
  operands.other = images[other];
  operands.grad = images[grad];
  operands.masked = images[masked];
  operands.saved = tensors[saved];
  operands.weight = tensors[weight];
  operands.bias = tensors[bias];
  operands.running_mean = tensors[running_mean];
  operands.running_var = tensors[running_var];
  operands.batches = tensors[batches];
  run_batch_norm(definition, operands);
  images.write_back();
}

bool PoolingWork::defer(const Definition& definition, const Pooling& pooling, const PoolOperands& operands) {
  Recording* recording = Recording::keeping();
  if (recording == nullptr) return false;
  const bool is_backward = definition.is_backward;
  const Given tensors[] = {operands.source,
                           written(operands.target),
                           {operands.winners, !is_backward, is_backward},
                           {operands.indices, !is_backward, is_backward}};
  recording->add(std::make_shared<PoolingWork>(definition, pooling), tensors);
  return true;
}

void PoolingWork::run(std::span<const Tensor> tensors) const {
  if (pooling_.rank != 2)
    return run_pooling(definition_, pooling_, {tensors[0], tensors[1], tensors[2], tensors[3]});
  const OneFormat images(tensors, definition_.is_backward ? 0b0010 : 0b1110);
  Pooling own = pooling_;
  own.is_channels_last |= images.is_last;
  run_pooling(definition_, own, {images[0], images[1], images[2], images[3]});
  images.write_back();
}

}  // namespace kiln::launch
