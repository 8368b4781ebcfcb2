#include "nn/gradients.h"

#include <algorithm>
#include <vector>

#include "autograd/tape.h"
#include "core/capture.h"
#include "core/overlap.h"

namespace kiln::nn {

void note_captured_gradient(const Tensor& parameter) {
  if (Capture* capture = Capture::active())
    capture->handles.note_gradient(parameter, autograd::meta_of(impl(parameter)).grad, false);
}

std::optional<std::size_t> find_overlap(TensorList tensors, std::size_t first) {
  // In the order of their addresses, few pairs are left to compare, even among views of one buffer.
  std::vector<std::pair<std::uintptr_t, std::size_t>> starts;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].numel() != 0)
      starts.emplace_back(reinterpret_cast<std::uintptr_t>(impl(tensors[i]).data()), i);
  }
  std::sort(starts.begin(), starts.end());
  for (auto own = starts.begin(); own != starts.end(); ++own) {
    const TensorImpl& self = impl(tensors[own->second]);
    const std::uintptr_t end =
        own->first + span_of("overlap", self.shape, self.strides) * element_size(self.dtype);
    for (auto other = own + 1; other != starts.end() && other->first < end; ++other) {
      const std::size_t later = std::max(own->second, other->second);
      if (later >= first && overlap(self, impl(tensors[other->second]))) return later;
    }
  }
  return std::nullopt;
}

}  // namespace kiln::nn
