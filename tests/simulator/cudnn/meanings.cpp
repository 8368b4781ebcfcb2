// What finalising each kind of descriptor checks.

#include "descriptors.h"

namespace sim::dnn {
namespace {

Tensor tensor_of(const Descriptor& self) {
  const Tensor tensor{self.value<std::int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID),
                      self.value<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE),
                      self.value<std::int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT),
                      self.value<Shape>(CUDNN_ATTR_TENSOR_DIMENSIONS),
                      self.value<Shape>(CUDNN_ATTR_TENSOR_STRIDES)};
  require(tensor.type <= CUDNN_DATA_HALF || tensor.type == CUDNN_DATA_BFLOAT16, "the type is not simulated");
  require(tensor.alignment > 0 && tensor.alignment % size_of(tensor.type) == 0,
          "the alignment is not a multiple of the element's size");
  for (int d = 0; d < 4; ++d) {
    require(tensor.sizes[d] >= 0 && tensor.strides[d] >= 0, "a size or a stride is negative");
  }
  return tensor;
}

Window window_of(const Descriptor& self) {
  const Window window{self.value<cudnnDataType_t>(CUDNN_ATTR_CONVOLUTION_COMP_TYPE),
                      self.value<Extent>(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES),
                      self.value<Extent>(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS),
                      self.value<Extent>(CUDNN_ATTR_CONVOLUTION_DILATIONS)};
  require(self.value<std::int64_t>(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS) == 2 &&
              self.value<int>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CROSS_CORRELATION &&
              self.value<Extent>(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS) == window.padding,
          "only a correlation in two dimensions with even padding is simulated");
  for (int d = 0; d < 2; ++d) {
    require(window.stride[d] > 0 && window.dilation[d] > 0 && window.padding[d] >= 0,
            "a stride, a dilation or a padding is out of range");
  }
  return window;
}

bool is_packed(const Tensor& tensor, bool channels_last) {
  const auto [count, channels, height, width] = tensor.sizes;
  const std::int64_t image = channels * height * width;
  return tensor.strides == (channels_last ? Shape{image, 1, width * channels, channels}
                                          : Shape{image, height * width, width, 1});
}

void check_tensors(const Problem& problem) {
  const auto& [x, w, y] = problem.tensors;
  for (const Tensor& tensor : problem.tensors) {
    for (const std::int64_t size : tensor.sizes) require(size > 0, "a size is zero");
    require(tensor.type == x.type, "the tensors differ in type");
  }
  require(x.id != w.id && w.id != y.id && x.id != y.id, "two tensors have one id");
  const auto all_packed = [&](bool last) {
    const auto& all = problem.tensors;
    return is_packed(all[0], last) && is_packed(all[1], last) && is_packed(all[2], last);
  };
  require(all_packed(false) || all_packed(true), "only packed tensors of one layout are simulated");
  require(x.sizes[0] == y.sizes[0] && w.sizes[0] == y.sizes[1] && x.sizes[1] % w.sizes[1] == 0 &&
              y.sizes[1] % problem.groups() == 0,
          "the batch or the channels do not agree", CUDNN_STATUS_BAD_PARAM_SHAPE_MISMATCH);
  const Window& window = problem.window;
  for (int d = 0; d < 2; ++d) {
    const std::int64_t reach = window.dilation[d] * (w.sizes[2 + d] - 1) + 1;
    const std::int64_t room = x.sizes[2 + d] + 2 * window.padding[d] - reach;
    require(room >= 0 && y.sizes[2 + d] == room / window.stride[d] + 1, "the output has the wrong size",
            CUDNN_STATUS_BAD_PARAM_SHAPE_MISMATCH);
  }
}

/// `alpha` is the first of the operation's six attributes: alpha, beta, the window, w, x and y.
Problem problem_of(const Descriptor& self, int alpha, Operand written) {
  Problem problem{{self.named(alpha + 4).tensor, self.named(alpha + 3).tensor, self.named(alpha + 5).tensor},
                  self.named(alpha + 2).problem.window,
                  written};
  check_tensors(problem);
  const bool is_double = problem.tensors[input].type == CUDNN_DATA_DOUBLE;
  require(problem.window.compute == (is_double ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT),
          "the compute type does not suit the tensors");
  for (const int name : {alpha, alpha + 1}) {
    require(self.attributes.at(name).bytes.size() == (is_double ? 8 : 4),
            "alpha or beta is not of the compute type");
    const double value = is_double ? self.value<double>(name) : self.value<float>(name);
    require(value == 1 || (value == 0 && name != alpha),
            "only an alpha of 1 and a beta of 0 or 1 are simulated");
    if (name != alpha) problem.accumulates = value == 1;
  }
  return problem;
}

}  // namespace

void interpret(Descriptor& descriptor) {
  Meaning& meaning = descriptor.meaning;
  switch (descriptor.kind) {
    case CUDNN_BACKEND_TENSOR_DESCRIPTOR:
      meaning.tensor = tensor_of(descriptor);
      break;
    case CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR:
      meaning.problem.window = window_of(descriptor);
      break;
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
      meaning.problem = problem_of(descriptor, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, output);
      break;
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
      meaning.problem = problem_of(descriptor, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, input);
      break;
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
      meaning.problem = problem_of(descriptor, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, weight);
      break;
    case CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR:
      meaning = descriptor.named(CUDNN_ATTR_OPERATIONGRAPH_OPS);
      break;
    case CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR:
      meaning = descriptor.named(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
      break;
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR:
      meaning = descriptor.named(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
      check_plan(meaning);
      break;
    default:
      require(descriptor.kind == CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, "the descriptor is not simulated");
  }
}

}  // namespace sim::dnn
