#include "kiln/extension.h"

#include "autograd/history.h"
#include "jit/nvidia_library.h"
#include "launch/steps/recording.h"

namespace kiln {

void with_native_stream(const Stream& stream, const std::function<void(void*)>& work) {
  const StreamGuard guard(stream);
  const auto submit = [work, device = stream.device()](std::span<const Tensor> /*tensors*/) {
    backend::current_stream(device).submit(work);
  };
  const bool is_captured = backend::capture_stream_on(stream.device()) != nullptr;
  if (!is_captured || !launch::defer("with_native_stream", {}, submit, launch::Reach::anything)) submit({});
}

void* open_cuda_library(const std::string& name) {
  try {
    return jit::open_nvidia_library({name}).handle;
  } catch (const std::runtime_error& error) {
    throw Error(error.what());
  }
}

void count_write(const Tensor& tensor, std::string_view operation) {
  const NoGradGuard no_grad;
  const ops::Write write(operation, tensor);
}

}  // namespace kiln
