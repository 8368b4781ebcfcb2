// Making descriptors, and setting and reading their attributes.

#include "descriptors.h"

#include <algorithm>
#include <cstdio>

#include "simulator/control.h"

using namespace sim::dnn;

namespace {

thread_local std::string last_failure;

/// Attributes are numbered in runs, so a rule covers `first` to `last`.
struct Rule {
  cudnnBackendDescriptorType_t kind;
  int first;
  int last;
  cudnnBackendAttributeType_t type;
  std::int64_t count = 1;
  /// For an attribute that names a descriptor. Operations are of three kinds, which `is_operation` knows.
  cudnnBackendDescriptorType_t named = CUDNN_BACKEND_TENSOR_DESCRIPTOR;
  bool is_optional = false;
};

constexpr auto any_operation = CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR;
constexpr auto names = CUDNN_TYPE_BACKEND_DESCRIPTOR;

Rule rule(cudnnBackendDescriptorType_t kind, int name, cudnnBackendAttributeType_t type,
          std::int64_t count = 1) {
  return {kind, name, name, type, count};
}

Rule link(cudnnBackendDescriptorType_t kind, int name, cudnnBackendDescriptorType_t named) {
  return {kind, name, name, names, 1, named};
}

Rule optional(Rule required) {
  required.is_optional = true;
  return required;
}

std::vector<Rule> make_rules() {
  constexpr auto tensor = CUDNN_BACKEND_TENSOR_DESCRIPTOR;
  constexpr auto window = CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR;
  constexpr auto graph = CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR;
  constexpr auto heuristics = CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR;
  constexpr auto plan = CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR;
  constexpr auto pack = CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR;
  std::vector<Rule> rules{
      rule(tensor, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64),
      rule(tensor, CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE),
      rule(tensor, CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, 4),
      rule(tensor, CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, 4),
      rule(tensor, CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64),
      rule(window, CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE),
      rule(window, CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE),
      rule(window, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64),
      {window, CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, 2},
      link(graph, CUDNN_ATTR_OPERATIONGRAPH_OPS, any_operation),
      optional(rule(graph, CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE)),
      link(heuristics, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph),
      rule(heuristics, CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE),
      link(plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR),
      rule(plan, CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE),
      rule(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, 3),
      rule(pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, 3),
      rule(pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR),
  };
  // Each operation has alpha, beta, the window and three tensors, in that order.
  for (const auto& [kind, alpha] : {std::pair{any_operation, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA},
                                    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA},
                                    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA}}) {
    rules.push_back({kind, alpha, alpha + 1, CUDNN_TYPE_FLOAT});
    rules.push_back({kind, alpha, alpha + 1, CUDNN_TYPE_DOUBLE});
    rules.push_back(link(kind, alpha + 2, window));
    rules.push_back({kind, alpha + 3, alpha + 5, names});
  }
  return rules;
}

const std::vector<Rule>& rules() {
  static const auto* const all = new std::vector<Rule>(make_rules());
  return *all;
}

bool is_operation(cudnnBackendDescriptorType_t kind) {
  return kind >= any_operation && kind <= CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR;
}

std::size_t bytes_of(cudnnBackendAttributeType_t type) {
  const bool is_wide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_DOUBLE || type == CUDNN_TYPE_VOID_PTR ||
                       type == CUDNN_TYPE_HANDLE || type == names;
  return is_wide ? 8 : 4;
}

/// What `cudnnBackendGetAttribute` was given.
struct Request {
  cudnnBackendAttributeType_t type;
  std::int64_t room;
  std::int64_t* count;
  void* values;

  /// Returns how many to write.
  std::int64_t accept(cudnnBackendAttributeType_t expected, std::int64_t available) const {
    require(type == expected, "an attribute is read as the wrong type",
            CUDNN_STATUS_BAD_PARAM_ATTRIBUTE_TYPE);
    require(room == 0 || values != nullptr, "there is nowhere to write", CUDNN_STATUS_BAD_PARAM_NULL_POINTER);
    const std::int64_t written = std::min(room, available);
    if (count != nullptr) *count = room == 0 ? available : written;
    return written;
  }

  template <class T>
  void answer(cudnnBackendAttributeType_t expected, const std::vector<T>& found) const {
    std::copy_n(found.begin(), accept(expected, std::ssize(found)), static_cast<T*>(values));
  }

  void answer(cudnnBackendDescriptorType_t kind, const Problem& problem,
              const std::vector<Engine>& engines) const {
    const std::int64_t written = accept(names, std::ssize(engines));
    for (std::int64_t i = 0; i < written; ++i) {
      void* handle = static_cast<void**>(values)[i];
      require(handle != nullptr && descriptor_of(handle).kind == kind,
              "the caller must make the descriptors that are read into");
      descriptor_of(handle).meaning = {.problem = problem, .engine = engines[i]};
      descriptor_of(handle).is_finalized = true;
    }
  }
};

void read_attribute(const Descriptor& self, cudnnBackendAttributeName_t name, const Request& request) {
  const Meaning& meaning = self.meaning;
  const auto is = [&](cudnnBackendDescriptorType_t kind, cudnnBackendAttributeName_t wanted) {
    return self.kind == kind && name == wanted;
  };
  if (is(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, CUDNN_ATTR_ENGINEHEUR_RESULTS)) {
    const auto mode = self.value<cudnnBackendHeurMode_t>(CUDNN_ATTR_ENGINEHEUR_MODE);
    request.answer(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, meaning.problem, engines_for(meaning.problem, mode));
  } else if (is(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, CUDNN_ATTR_ENGINECFG_ENGINE)) {
    request.answer(CUDNN_BACKEND_ENGINE_DESCRIPTOR, meaning.problem, {meaning.engine});
  } else if (is(CUDNN_BACKEND_ENGINE_DESCRIPTOR, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE)) {
    request.answer(CUDNN_TYPE_NUMERICAL_NOTE, numerical_notes(meaning.engine));
  } else if (is(CUDNN_BACKEND_ENGINE_DESCRIPTOR, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE)) {
    request.answer(CUDNN_TYPE_BEHAVIOR_NOTE, behavior_notes(meaning.engine));
  } else if (is(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE)) {
    request.answer(CUDNN_TYPE_INT64, std::vector{workspace_bytes(meaning)});
  } else {
    require(false, "reading this attribute is not simulated");
  }
}

}  // namespace

cudnnStatus_t sim::dnn::status_of(const Failure& failure) {
  last_failure = failure.text;
  if (CUDNN_STATUS_CATEGORY(failure.status) == CUDNN_STATUS_BAD_PARAM)
    kiln_sim_report(("cuDNN: " + failure.text).c_str());
  return failure.status;
}

void cudnnGetLastErrorString(char* message, size_t room) {
  std::snprintf(message, room, "%s", last_failure.c_str());
  last_failure.clear();
}

size_t cudnnGetVersion() { return CUDNN_VERSION; }

// The generation of the simulated cuBLASLt that suits the driver.
size_t cudnnGetCudartVersion() {
  int version = 0;
  cuDriverGetVersion(&version);
  return version < 13000 ? 12000 : 13000;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t kind,
                                           cudnnBackendDescriptor_t* made) {
  *made = new Descriptor{kind};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t handle) {
  delete static_cast<Descriptor*>(handle);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t handle, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count, const void* values) {
  return call([&] {
    Descriptor& self = descriptor_of(handle);
    require(!self.is_finalized, "a finalised descriptor cannot change");
    require(values != nullptr, "an attribute's values are null", CUDNN_STATUS_BAD_PARAM_NULL_POINTER);
    const auto found = std::find_if(rules().begin(), rules().end(), [&](const Rule& each) {
      return each.kind == self.kind && each.first <= name && name <= each.last && each.type == type;
    });
    require(found != rules().end(), "an attribute is not this descriptor's, or is of another type");
    require(count == found->count, "an attribute has the wrong number of values");
    const auto* bytes = static_cast<const char*>(values);
    Attribute attribute{count, {bytes, bytes + count * bytes_of(type)}};
    if (type == names) {
      const Descriptor& other = descriptor_of(*static_cast<void* const*>(values));
      require(is_operation(found->named) ? is_operation(other.kind) : other.kind == found->named,
              "an attribute names the wrong kind of descriptor");
      require(other.is_finalized, "an attribute names a descriptor that is not finalised",
              CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED);
      attribute.meaning = other.meaning;
    }
    self.attributes[name] = std::move(attribute);
  });
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t handle) {
  return call([&] {
    Descriptor& self = descriptor_of(handle);
    require(!self.is_finalized, "a descriptor is finalised twice");
    for (const Rule& each : rules()) {
      if (each.kind != self.kind || each.is_optional) continue;
      for (int name = each.first; name <= each.last; ++name) {
        require(self.attributes.contains(name), "a descriptor lacks an attribute");
      }
    }
    interpret(self);
    self.is_finalized = true;
  });
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t handle, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t room, int64_t* count,
                                       void* values) {
  return call([&] {
    require(descriptor_of(handle).is_finalized, "a descriptor is read before it is finalised",
            CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED);
    read_attribute(descriptor_of(handle), name, {type, room, count, values});
  });
}
