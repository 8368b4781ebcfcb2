#pragma once

// A test-only cuDNN for the simulated driver: the backend API, for graphs of one convolution. It enforces the
// real library's rules on what kiln uses, and refuses the rest.

#include <cudnn_graph.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace sim::dnn {

using Shape = std::array<std::int64_t, 4>;
using Extent = std::array<std::int64_t, 2>;

struct Tensor {
  std::int64_t id = 0;
  cudnnDataType_t type = CUDNN_DATA_FLOAT;
  std::int64_t alignment = 0;
  Shape sizes{};
  Shape strides{};
};

struct Window {
  cudnnDataType_t compute = CUDNN_DATA_FLOAT;
  Extent stride{};
  Extent padding{};
  Extent dilation{};
};

/// Places in `Problem::tensors`.
enum Operand : std::uint8_t { input, weight, output };

struct Problem {
  std::array<Tensor, 3> tensors{};
  Window window{};
  Operand written = output;
  /// A beta of 1.
  bool accumulates = false;

  std::int64_t groups() const { return tensors[input].sizes[1] / tensors[weight].sizes[1]; }
};

/// Each has a property of some real engine that a caller has to cope with.
enum class Engine : std::uint8_t {
  compiled,
  down_converting,
  roughly_summing,
  unplannable,
  tensor_core,
  plain,
  fallback
};

/// What a descriptor means, once it is finalised. A descriptor that names another copies this from it.
struct Meaning {
  Tensor tensor{};
  Problem problem{};
  Engine engine = Engine::plain;
};

struct Attribute {
  std::int64_t count = 0;
  std::vector<char> bytes;
  /// Of the descriptor that it names, if it names one.
  Meaning meaning{};
};

struct Descriptor {
  cudnnBackendDescriptorType_t kind;
  bool is_finalized = false;
  std::map<int, Attribute> attributes{};
  Meaning meaning{};
  std::atomic<bool> is_in_use{false};

  template <class T>
  T value(int name, std::int64_t index = 0) const {
    return reinterpret_cast<const T*>(attributes.at(name).bytes.data())[index];
  }
  const Meaning& named(int name) const { return attributes.at(name).meaning; }
};

inline Descriptor& descriptor_of(void* handle) { return *static_cast<Descriptor*>(handle); }

/// Thrown within the library. A status of the category BAD_PARAM is also reported to the simulator.
struct Failure {
  cudnnStatus_t status;
  std::string text;
};

inline void require(bool holds, const char* rule, cudnnStatus_t status = CUDNN_STATUS_BAD_PARAM) {
  if (!holds) throw Failure{status, rule};
}

cudnnStatus_t status_of(const Failure& failure);

template <class Action>
cudnnStatus_t call(const Action& action) {
  try {
    action();
    return CUDNN_STATUS_SUCCESS;
  } catch (const Failure& failure) {
    return status_of(failure);
  }
}

inline std::int64_t size_of(cudnnDataType_t type) {
  if (type == CUDNN_DATA_DOUBLE) return 8;
  return type == CUDNN_DATA_FLOAT ? 4 : 2;
}

/// Checks a descriptor that has all its attributes, and works out its meaning.
void interpret(Descriptor& descriptor);

// engines.cpp

std::vector<Engine> engines_for(const Problem& problem, cudnnBackendHeurMode_t mode);
std::vector<int> numerical_notes(Engine engine);
std::vector<int> behavior_notes(Engine engine);
/// Throws for an engine that cannot be planned.
void check_plan(const Meaning& plan);
std::int64_t workspace_bytes(const Meaning& plan);

/// `host` has the three tensors. With `rounds_to_tf32`, float32 operands keep 10 bits of their fractions.
void compute(const Problem& problem, const std::array<void*, 3>& host, bool rounds_to_tf32);

}  // namespace sim::dnn
