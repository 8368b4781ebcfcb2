#pragma once

// cuDNN's C backend API, opened on first use. Everything in it is a descriptor with attributes.

#include <cudnn_graph.h>

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "backends/cuda/driver.h"
#include "kiln/error.h"

namespace kiln::backend::cuda::cudnn {

struct Api {
  jit::SharedLibrary library;

  KILN_DRIVER_FUNCTION(cudnnBackendCreateDescriptor);
  KILN_DRIVER_FUNCTION(cudnnBackendDestroyDescriptor);
  KILN_DRIVER_FUNCTION(cudnnBackendExecute);
  KILN_DRIVER_FUNCTION(cudnnBackendFinalize);
  KILN_DRIVER_FUNCTION(cudnnBackendGetAttribute);
  KILN_DRIVER_FUNCTION(cudnnBackendSetAttribute);
  KILN_DRIVER_FUNCTION(cudnnCreate);
  KILN_DRIVER_FUNCTION(cudnnGetLastErrorString);
  KILN_DRIVER_FUNCTION(cudnnSetStream);
};

/// Null without the library.
const Api* api();

/// A call has failed. The message has the library's own words.
class Refusal : public Error {
 public:
  explicit Refusal(cudnnStatus_t failure);

  cudnnStatus_t status;
};

inline void require_success(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS) throw Refusal(status);
}

class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;
  using Type = cudnnBackendAttributeType_t;

  explicit Descriptor(cudnnBackendDescriptorType_t kind) {
    require_success(api()->cudnnBackendCreateDescriptor(kind, &handle_));
  }
  Descriptor(Descriptor&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  Descriptor& operator=(Descriptor&&) = delete;
  ~Descriptor() {
    if (handle_ != nullptr) api()->cudnnBackendDestroyDescriptor(handle_);
  }

  cudnnBackendDescriptor_t get() const { return handle_; }

  void set(Name name, Type type, std::size_t count, const void* values) {
    require_success(
        api()->cudnnBackendSetAttribute(handle_, name, type, static_cast<std::int64_t>(count), values));
  }
  template <class T>
  void set(Name name, Type type, T value) {
    set(name, type, 1, static_cast<const void*>(&value));
  }
  void set(Name name, std::int64_t value) { set(name, CUDNN_TYPE_INT64, value); }
  void set(Name name, std::span<const std::int64_t> values) {
    set(name, CUDNN_TYPE_INT64, values.size(), values.data());
  }
  void set(Name name, const Descriptor& other) { set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, other.handle_); }

  void finalize() { require_success(api()->cudnnBackendFinalize(handle_)); }

  /// Returns how many values were written or, with no room, how many there are.
  std::int64_t read(Name name, Type type, std::int64_t room, void* values) const {
    std::int64_t count = 0;
    require_success(api()->cudnnBackendGetAttribute(handle_, name, type, room, &count, values));
    return count;
  }
  template <class T>
  std::vector<T> read_all(Name name, Type type) const {
    std::vector<T> values(read(name, type, 0, nullptr));
    if (!values.empty()) values.resize(read(name, type, std::ssize(values), values.data()));
    return values;
  }
  /// An attribute that holds at most `most` descriptors of one kind.
  std::vector<Descriptor> read_descriptors(Name name, cudnnBackendDescriptorType_t kind,
                                           std::int64_t most) const;

 private:
  cudnnBackendDescriptor_t handle_ = nullptr;
};

}  // namespace kiln::backend::cuda::cudnn
