// A tensor's conversions.

#include "table/entries/families.h"

namespace kiln::table {
namespace {

#define TO_OPTIONS "non_blocking=False, copy=False, *, memory_format=None"

Tensor convert(const Args& a, std::optional<DType> dtype, std::optional<Device> device = {}) {
  return a.input().to({.dtype = dtype,
                       .device = device,
                       .non_blocking = a.has("non_blocking") && a.flag("non_blocking"),
                       .copy = a.has("copy") && a.flag("copy"),
                       .memory_format = a.optional_memory_format().value_or(preserve_format)});
}

constexpr Entry tensor_list[] = {
    {"to(input, dtype: dtype, " TO_OPTIONS ")", method | viewing,
     [](const Args& a) { return convert(a, a.dtype()); }, "dtype=torch.float64"},
    {"to(input, other: Tensor, " TO_OPTIONS ")", method | viewing,
     [](const Args& a) { return convert(a, a.tensor("other").dtype(), a.tensor("other").device()); }},
    {"to(input, device=None, dtype=None, " TO_OPTIONS ")", method | viewing,
     [](const Args& a) { return convert(a, a.optional_dtype(), a.optional_device()); },
     "dtype=torch.float64"},
    {"type(input, dtype, non_blocking=False)", method | viewing,
     [](const Args& a) { return convert(a, a.dtype()); }, "dtype=torch.float64"},
    {"type_as(input, other)", method | viewing,
     [](const Args& a) { return a.input().to(a.tensor("other")); }},
    {"cpu(input, *, memory_format=None)", method | viewing,
     [](const Args& a) { return convert(a, {}, Device()); }},
    {"cuda(input, device=None, non_blocking=False, *, memory_format=None)", method | viewing,
     [](const Args& a) {
       const Device current = default_device().is_cuda() ? default_device() : Device(DeviceType::cuda);
       const Device device = a.optional_device().value_or(current);
       if (!device.is_cuda()) a.refuse("device", "a GPU");
       return convert(a, {}, device);
     }},
    {"bool(input, *, memory_format=None)", method | viewing, [](const Args& a) { return convert(a, bool_); }},
    {"byte(input, *, memory_format=None)", method | viewing, [](const Args& a) { return convert(a, uint8); }},
    {"char(input, *, memory_format=None)", method | viewing, [](const Args& a) { return convert(a, int8); }},
    {"short(input, *, memory_format=None)", method | viewing,
     [](const Args& a) { return convert(a, int16); }},
    {"int(input, *, memory_format=None)", method | viewing, [](const Args& a) { return convert(a, int32); }},
    {"long(input, *, memory_format=None)", method | viewing, [](const Args& a) { return convert(a, int64); }},
    {"half(input, *, memory_format=None)", method | viewing,
     [](const Args& a) { return convert(a, float16); }},
    {"bfloat16(input, *, memory_format=None)", method | viewing,
     [](const Args& a) { return convert(a, bfloat16); }},
    {"float(input, *, memory_format=None)", method | viewing,
     [](const Args& a) { return convert(a, float32); }},
    {"double(input, *, memory_format=None)", method | viewing,
     [](const Args& a) { return convert(a, float64); }},
};

#undef TO_OPTIONS

}  // namespace

std::span<const Entry> tensor_entries() { return tensor_list; }

}  // namespace kiln::table
