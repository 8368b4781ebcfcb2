// A tensor's properties and conversions.

#include <cstdint>

#include "binding.h"
#include "operators.h"

namespace kiln::repl {
namespace {

#define TO_OPTIONS "non_blocking=False, copy=False, *, memory_format=None"

Tensor convert(const Invocation& a, std::optional<DType> dtype, std::optional<Device> device = {}) {
  return a.input().to({.dtype = dtype,
                       .device = device,
                       .non_blocking = a.has("non_blocking") && a.flag("non_blocking"),
                       .copy = a.has("copy") && a.flag("copy"),
                       .memory_format = a.optional_memory_format().value_or(preserve_format)});
}

Value to_list(const Tensor& tensor) {
  // An empty tensor still needs a list for each position before its first empty dimension.
  Int count = 1;
  for (const std::int64_t size : tensor.shape()) check_sequence_length(count *= size);
  return tensor.tolist();
}

const Family properties{
    {"shape(input)", method | attribute,
     [](const Invocation& a) { return Value::sequence(Type::size, a.input().shape()); }},
    {"size(input)", method,
     [](const Invocation& a) { return Value::sequence(Type::size, a.input().shape()); }},
    {"size(input, dim)", method, [](const Invocation& a) { return a.input().size(a.integer("dim")); }},
    {"stride(input)", method,
     [](const Invocation& a) { return Value::sequence(Type::tuple, a.input().stride()); }},
    {"stride(input, dim)", method, [](const Invocation& a) { return a.input().stride(a.integer("dim")); }},
    {"storage_offset(input)", method, [](const Invocation& a) { return a.input().storage_offset(); }},
    {"data_ptr(input)", method,
     [](const Invocation& a) { return reinterpret_cast<std::intptr_t>(a.input().data_ptr()); }},
    {"dim(input)", method, [](const Invocation& a) { return a.input().dim(); }},
    {"ndim(input)", method | attribute, [](const Invocation& a) { return a.input().dim(); }},
    {"numel(input)", function | method, [](const Invocation& a) { return a.input().numel(); }},
    {"dtype(input)", method | attribute, [](const Invocation& a) { return a.input().dtype(); }},
    {"device(input)", method | attribute, [](const Invocation& a) { return a.input().device(); }},
    {"element_size(input)", method, [](const Invocation& a) { return a.input().element_size(); }},
    {"is_floating_point(input)", function | method,
     [](const Invocation& a) { return a.input().is_floating_point(); }},
    {"is_cuda(input)", method | attribute, [](const Invocation& a) { return a.input().is_cuda(); }},
    {"is_cpu(input)", method | attribute, [](const Invocation& a) { return !a.input().is_cuda(); }},
    {"is_pinned(input)", method, [](const Invocation& a) { return a.input().is_pinned(); }},
    {"is_contiguous(input, *, memory_format=None)", method,
     [](const Invocation& a) { return a.input().is_contiguous(FormatOptions{a.optional_memory_format()}); }},
    {"is_tensor(obj)", function, [](const Invocation& a) { return a.value("obj").is_tensor(); }},
    {"item(input)", method, [](const Invocation& a) { return a.input().item(); }},
    {"tolist(input)", method, [](const Invocation& a) { return to_list(a.input()); }},
};

const Family conversions{
    {"to(input, dtype: dtype, " TO_OPTIONS ")", method,
     [](const Invocation& a) { return convert(a, a.dtype()); }},
    {"to(input, other: Tensor, " TO_OPTIONS ")", method,
     [](const Invocation& a) { return convert(a, a.tensor("other").dtype(), a.tensor("other").device()); }},
    {"to(input, device=None, dtype=None, " TO_OPTIONS ")", method,
     [](const Invocation& a) { return convert(a, a.optional_dtype(), a.optional_device()); }},
    {"type(input, dtype, non_blocking=False)", method,
     [](const Invocation& a) { return convert(a, a.dtype()); }},
    {"type_as(input, other)", method, [](const Invocation& a) { return a.input().to(a.tensor("other")); }},
    {"cpu(input, *, memory_format=None)", method,
     [](const Invocation& a) { return convert(a, {}, Device()); }},
    {"cuda(input, device=None, non_blocking=False, *, memory_format=None)", method,
     [](const Invocation& a) {
       const Device current = default_device().is_cuda() ? default_device() : Device(DeviceType::cuda);
       const Device device = a.optional_device().value_or(current);
       if (!device.is_cuda()) a.refuse("device", "a GPU");
       return convert(a, {}, device);
     }},
    {"pin_memory(input)", method, [](const Invocation& a) { return a.input().pin_memory(); }},
    {"bool(input, *, memory_format=None)", method, [](const Invocation& a) { return convert(a, bool_); }},
    {"byte(input, *, memory_format=None)", method, [](const Invocation& a) { return convert(a, uint8); }},
    {"char(input, *, memory_format=None)", method, [](const Invocation& a) { return convert(a, int8); }},
    {"short(input, *, memory_format=None)", method, [](const Invocation& a) { return convert(a, int16); }},
    {"int(input, *, memory_format=None)", method, [](const Invocation& a) { return convert(a, int32); }},
    {"long(input, *, memory_format=None)", method, [](const Invocation& a) { return convert(a, int64); }},
    {"half(input, *, memory_format=None)", method, [](const Invocation& a) { return convert(a, float16); }},
    {"bfloat16(input, *, memory_format=None)", method,
     [](const Invocation& a) { return convert(a, bfloat16); }},
    {"float(input, *, memory_format=None)", method, [](const Invocation& a) { return convert(a, float32); }},
    {"double(input, *, memory_format=None)", method, [](const Invocation& a) { return convert(a, float64); }},
};

#undef TO_OPTIONS

}  // namespace
}  // namespace kiln::repl
