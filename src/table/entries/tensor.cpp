// A tensor's conversions, and what a model asks about a tensor.

#include "table/entries/families.h"

namespace kiln::table {
namespace {

#define TO_OPTIONS "non_blocking=False, copy=False, *, memory_format=None"

Tensor convert(const Args& a, std::optional<DType> dtype, std::optional<Device> device = {},
               bool copies = false) {
  return a.input().to({.dtype = dtype,
                       .device = device,
                       .non_blocking = a.has("non_blocking") && a.flag("non_blocking"),
                       .copy = copies || (a.has("copy") && a.flag("copy")),
                       .memory_format = a.optional_memory_format().value_or(preserve_format)});
}

constexpr Entry tensor_list[] = {
    {"to(input, dtype: dtype, " TO_OPTIONS ")", method | viewing,
     [](const Args& a) { return convert(a, a.dtype()); }, "dtype=torch.float64"},
    {"to(input, other: Tensor, " TO_OPTIONS ")", method | aten | viewing,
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

    // Pinning changes no value, and a model may run where there is no GPU to pin for.
    {"to(input, device=None, dtype=None, pin_memory=None, " TO_OPTIONS ")", aten | viewing,
     [](const Args& a) { return convert(a, a.optional_dtype(), a.optional_device()); },
     "dtype=torch.float64"},
    {"_to_copy(input, *, dtype=None, device=None, pin_memory=None, non_blocking=False, memory_format=None)",
     aten, [](const Args& a) { return convert(a, a.optional_dtype(), a.optional_device(), true); },
     "dtype=torch.float64"},
    {"item(input)", aten, [](const Args& a) { return a.input().item(); }, "input=float[1]"},
    {"_local_scalar_dense(input)", aten, [](const Args& a) { return a.input().item(); }, "input=float[1]"},
    {"is_nonzero(input)", aten, [](const Args& a) { return a.input().item<bool>(); }, "input=float[1]"},
    {"sym_size(input, dim)", aten, [](const Args& a) { return a.input().size(a.integer("dim")); }, "dim=0"},
    {"sym_size(input)", aten, [](const Args& a) { return a.input().shape(); }},
    {"sym_stride(input, dim)", aten, [](const Args& a) { return a.input().stride(a.integer("dim")); },
     "dim=1"},
    {"sym_stride(input)", aten, [](const Args& a) { return a.input().stride(); }},
    {"sym_numel(input)", aten, [](const Args& a) { return a.input().numel(); }},
    {"sym_storage_offset(input)", aten, [](const Args& a) { return a.input().storage_offset(); }},
    {"sym_is_contiguous(input, memory_format=None)", aten,
     [](const Args& a) { return a.input().is_contiguous(FormatOptions{a.optional_memory_format()}); }},
};

#undef TO_OPTIONS

}  // namespace

std::span<const Entry> tensor_entries() { return tensor_list; }

}  // namespace kiln::table
