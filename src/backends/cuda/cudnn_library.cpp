#include "backends/cuda/cudnn_library.h"

#include <fmt/core.h>

#include "backends/errors.h"
#include "backends/optional_library.h"

namespace kiln::backend::cuda::cudnn {
namespace {

std::string last_failure() {
  char text[512] = {};
  api()->cudnnGetLastErrorString(text, sizeof text - 1);
  return text;
}

}  // namespace

const Api* api() {
  static const Api* const functions = with_kiln_errors([]() -> const Api* {
    const auto library = open_optional_library("KILN_CUDNN_LIBRARY",
                                               [] { return jit::open_nvidia_library({"libcudnn.so.9"}); });
    return library ? new Api{*library} : nullptr;
  });
  return functions;
}

Refusal::Refusal(cudnnStatus_t failure)
    : Error(fmt::format("conv2d: cuDNN failed with status {} ({}); KILN_CUDNN_LIBRARY=none does without it",
                        static_cast<int>(failure), last_failure())),
      status(failure) {}

std::vector<Descriptor> Descriptor::read_descriptors(Name name, cudnnBackendDescriptorType_t kind,
                                                     std::int64_t most) const {
  // The library fills in descriptors that the caller has made.
  std::vector<Descriptor> found;
  std::vector<cudnnBackendDescriptor_t> handles;
  while (std::ssize(handles) < most) handles.push_back(found.emplace_back(kind).get());
  const std::int64_t count =
      most == 0 ? 0 : read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, static_cast<void*>(handles.data()));
  while (std::ssize(found) > count) found.pop_back();
  return found;
}

}  // namespace kiln::backend::cuda::cudnn
