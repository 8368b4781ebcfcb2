// `torch.Tensor([1, 2])`, `torch.LongTensor(2, 3)` and `x.type(torch.FloatTensor)`.

#include "tensor_types.h"

#include <fmt/core.h>

#include <algorithm>

#include "binding.h"
#include "kiln/creation.h"
#include "operators.h"

namespace kiln::repl {
namespace {

constexpr std::pair<std::string_view, DType> tensor_types[] = {
    {"Float", float32}, {"Double", float64}, {"Half", float16}, {"BFloat16", bfloat16}, {"Long", int64},
    {"Int", int32},     {"Short", int16},    {"Char", int8},    {"Byte", uint8},        {"Bool", bool_}};

std::string tensor_type_name(DType dtype, bool is_cuda) {
  const auto* found = std::find_if(std::begin(tensor_types), std::end(tensor_types),
                                   [&](const auto& type) { return type.second == dtype; });
  return fmt::format("torch.{}{}Tensor", is_cuda ? "cuda." : "", found->first);
}

/// A type without "cuda" means the default device, where the layers that will meet the tensor are.
Device device_of_type(bool is_cuda) {
  return is_cuda && !default_device().is_cuda() ? Device("cuda") : default_device();
}

/// Integers are sizes, and a list is data.
Tensor construct_tensor(const Invocation& a, DType dtype, bool is_cuda) {
  const TensorOptions options{.dtype = dtype,
                              .device = a.optional_device().value_or(device_of_type(is_cuda))};
  const std::vector<Value>& given = a.value("data").items();
  if (given.empty()) return zeros({0}, options);
  if (given.size() > 1 || given[0].is(Type::integer) || given[0].is(Type::size))
    return zeros(a.dims("data"), options);
  if (given[0].is_sequence()) return make_tensor(given[0], options);
  if (!given[0].is_tensor()) a.refuse("data", "sizes, a list of numbers or a tensor");
  if (a.name() != "Tensor" && given[0].tensor().dtype() != dtype)
    a.refuse("data", fmt::format("a tensor of {}; to() converts one", to_string(dtype)));
  if (a.has("device")) a.refuse("device", "None when a tensor is given; to() moves one");
  return given[0].tensor().view(given[0].tensor().shape());
}

Value type_of(const Invocation& a) {
  const Tensor& input = a.input();
  const Value& type = a.value("dtype");
  if (type.is_none()) return tensor_type_name(input.dtype(), input.is_cuda());
  if (!type.is(Type::string) && !type.is(Type::function)) return input.to(a.dtype());
  for (const auto& [prefix, dtype] : tensor_types) {
    for (const bool is_cuda : {false, true}) {
      const bool is_plain = dtype == float32 && type.text() == "torch.Tensor";
      if (!is_plain && type.text() != tensor_type_name(dtype, is_cuda)) continue;
      return input.to(is_cuda && input.is_cuda() ? input.device() : device_of_type(is_cuda), dtype);
    }
  }
  return input.to(a.dtype());
}

Value as_tensor(const Invocation& a) {
  if (!a.value("data").is_tensor()) return make_tensor(a.value("data"), a.tensor_options());
  return a.tensor("data").to({.dtype = a.optional_dtype(), .device = a.optional_device()});
}

const Family constructors([] {
  for (const auto& type : tensor_types) {
    for (const bool is_cuda : {false, true}) {
      add_binding(
          tensor_type_name(type.second, is_cuda) + "(*data=(), device=None)", global,
          [&type, is_cuda](const Invocation& a) { return construct_tensor(a, type.second, is_cuda); });
    }
  }
});

const Family conversions{
    {"Tensor(*data=(), device=None)", function,
     [](const Invocation& a) { return construct_tensor(a, float32, false); }},
    {"type(input, dtype=None)", method, [](const Invocation& a) { return type_of(a); }},
    {"as_tensor(data, dtype=None, device=None)", function, [](const Invocation& a) { return as_tensor(a); }},
    {"autograd.Variable(data, requires_grad=False)", function,
     [](const Invocation& a) { return a.tensor("data").detach().requires_grad_(a.flag("requires_grad")); }},
    {"nn.Parameter(data, requires_grad=True)", function,
     [](const Invocation& a) {
       return Value::parameter(a.tensor("data").detach().requires_grad_(a.flag("requires_grad")));
     }},
    {"nn.parameter.Parameter()", function | attribute,
     [](const Invocation&) { return Value(Type::function, {.text = "torch.nn.Parameter"}); }},
};

}  // namespace

bool has_tensor_type(const Tensor& tensor, std::string_view type) {
  const bool is_at_home = !tensor.is_cuda() || tensor.device() == default_device();
  return (is_at_home && type == tensor_type_name(tensor.dtype(), false)) ||
         (tensor.is_cuda() && type == tensor_type_name(tensor.dtype(), true));
}

}  // namespace kiln::repl
