// Constants, dtypes, devices, threads and memory.

#include <cmath>
#include <limits>
#include <numbers>

#include "binding.h"
#include "kiln/memory.h"
#include "kiln/settings.h"
#include "operators.h"

namespace kiln::repl {
namespace {

constexpr unsigned constant = function | attribute;

const Family constants{
    {"__version__()", constant, [](const Invocation&) { return std::string(KILN_REPL_VERSION); }},
    {"bool()", constant, [](const Invocation&) { return bool_; }},
    {"uint8()", constant, [](const Invocation&) { return uint8; }},
    {"int8()", constant, [](const Invocation&) { return int8; }},
    {"int16()", constant, [](const Invocation&) { return int16; }},
    {"short()", constant, [](const Invocation&) { return int16; }},
    {"int32()", constant, [](const Invocation&) { return int32; }},
    {"int()", constant, [](const Invocation&) { return int32; }},
    {"int64()", constant, [](const Invocation&) { return int64; }},
    {"long()", constant, [](const Invocation&) { return int64; }},
    {"float16()", constant, [](const Invocation&) { return float16; }},
    {"half()", constant, [](const Invocation&) { return float16; }},
    {"bfloat16()", constant, [](const Invocation&) { return bfloat16; }},
    {"float32()", constant, [](const Invocation&) { return float32; }},
    {"float()", constant, [](const Invocation&) { return float32; }},
    {"float64()", constant, [](const Invocation&) { return float64; }},
    {"double()", constant, [](const Invocation&) { return float64; }},
    {"contiguous_format()", constant, [](const Invocation&) { return contiguous_format; }},
    {"channels_last()", constant, [](const Invocation&) { return channels_last; }},
    {"preserve_format()", constant, [](const Invocation&) { return preserve_format; }},
    {"inf()", constant, [](const Invocation&) { return std::numeric_limits<double>::infinity(); }},
    {"nan()", constant, [](const Invocation&) { return std::numeric_limits<double>::quiet_NaN(); }},
    {"pi()", constant, [](const Invocation&) { return std::numbers::pi; }},
    {"e()", constant, [](const Invocation&) { return std::numbers::e; }},
    {"newaxis()", constant, [](const Invocation&) { return Value(); }},
};

Value limits_named(std::string type, std::vector<std::string> names, std::vector<Value> values) {
  return {Type::tuple, {.text = std::move(type), .items = std::move(values), .names = std::move(names)}};
}

Value float_limits(const Invocation& a) {
  const DType dtype = a.dtype("type");
  if (!is_floating_point(dtype)) a.refuse("type", "a floating-point dtype; iinfo takes the others");
  const int bits = 8 * static_cast<int>(element_size(dtype));
  const int exponent_bits = dtype == float64 ? 11 : (dtype == float16 ? 5 : 8);
  const int highest = (1 << (exponent_bits - 1)) - 1;
  const double eps = std::ldexp(1.0, exponent_bits + 1 - bits);
  const double max = std::ldexp(2 - eps, highest);
  const double tiny = std::ldexp(1.0, 1 - highest);
  return limits_named("finfo", {"bits", "eps", "min", "max", "tiny", "smallest_normal"},
                      {bits, eps, -max, max, tiny, tiny});
}

Value integer_limits(const Invocation& a) {
  const DType dtype = a.dtype("type");
  if (is_floating_point(dtype) || dtype == bool_) a.refuse("type", "an integer dtype");
  const int bits = 8 * static_cast<int>(element_size(dtype));
  const Int min = dtype == uint8 ? 0 : -(Int{1} << (bits - 1));
  return limits_named("iinfo", {"bits", "min", "max"},
                      {bits, Value::from_int(min), Value::from_int(min + (Int{1} << bits) - 1)});
}

const Family types{
    {"finfo(type)", function, [](const Invocation& a) { return float_limits(a); }},
    {"iinfo(type)", function, [](const Invocation& a) { return integer_limits(a); }},
    {"dtype.is_floating_point(self)", global | attribute,
     [](const Invocation& a) { return is_floating_point(a.dtype("self")); }},
    {"dtype.itemsize(self)", global | attribute,
     [](const Invocation& a) { return element_size(a.dtype("self")); }},
    {"promote_types(type1, type2)", function,
     [](const Invocation& a) { return promote_types(a.dtype("type1"), a.dtype("type2")); }},
    {"can_cast(from_, to)", function,
     [](const Invocation& a) { return can_cast(a.dtype("from_"), a.dtype("to")); }},
    {"get_default_dtype()", function, [](const Invocation&) { return float32; }},
    {"set_default_dtype(d)", function,
     [](const Invocation& a) {
       if (a.dtype("d") != float32)
         a.refuse("d",
                  "torch.float32, since kiln's default dtype is fixed; pass dtype= or call to() instead");
     }},
    {"Size(sizes: sequence=())", function,
     [](const Invocation& a) { return Value::sequence(Type::size, a.dims("sizes")); }},
    {"Size.numel(self)", global,
     [](const Invocation& a) {
       Value product = 1;
       for (const Value& size : a.value("self").items()) product = number_operation("*", product, size);
       return product;
     }},
};

Device required_device(const Invocation& a, std::string_view name) {
  const std::optional<Device> device = a.optional_device(name);
  if (!device) a.refuse(name, "a device, such as 'cpu' or 'cuda:0'");
  return *device;
}

const Family devices{
    {"device(type: str, index)", function,
     [](const Invocation& a) { return Device(a.text("type") + ":" + std::to_string(a.integer("index"))); }},
    {"device(device)", function, [](const Invocation& a) { return required_device(a, "device"); }},
    {"device.type(self)", global | attribute,
     [](const Invocation& a) { return std::string(a.value("self").device().is_cpu() ? "cpu" : "cuda"); }},
    {"device.index(self)", global | attribute,
     [](const Invocation& a) {
       const Device device = a.value("self").device();
       return device.is_cpu() ? Value() : Value(device.index());
     }},
    {"get_default_device()", function, [](const Invocation&) { return default_device(); }},
    {"set_default_device(device)", function,
     [](const Invocation& a) { set_default_device(a.optional_device().value_or(Device())); }},
    {"cuda.is_available()", function, [](const Invocation&) { return best_device().is_cuda(); }},
    {"accelerator.is_available()", function, [](const Invocation&) { return best_device().is_cuda(); }},
    {"accelerator.current_accelerator(check_available=False)", function,
     [](const Invocation&) { return best_device().is_cuda() ? Value(best_device()) : Value(); }},
    {"accelerator.device_count()", function, [](const Invocation&) { return cuda_device_count(); }},
    {"backends.mps.is_available()", function, [](const Invocation&) { return false; }},
    {"backends.mps.is_built()", function, [](const Invocation&) { return false; }},
    {"mps.is_available()", function, [](const Invocation&) { return false; }},
    {"xpu.is_available()", function, [](const Invocation&) { return false; }},
    {"cuda.get_device_name(device=None)", function,
     [](const Invocation& a) { return describe(a.optional_device().value_or(Device("cuda"))); }},
    {"cuda.device_count()", function, [](const Invocation&) { return cuda_device_count(); }},
    {"cuda.synchronize(device=None)", function,
     [](const Invocation& a) { synchronize(a.optional_device().value_or(default_device())); }},
};

MemoryStats memory_of(const Invocation& a) {
  return memory_stats(a.optional_device().value_or(default_device()));
}

const Family resources{
    {"set_num_threads(n)", function,
     [](const Invocation& a) { set_num_threads(Scalar(a.integer("n")).to<int>()); }},
    {"get_num_threads()", function, [](const Invocation&) { return get_num_threads(); }},
    {"cuda.empty_cache()", function, [](const Invocation&) { empty_cache(); }},
    {"cuda.memory_allocated(device=None)", function,
     [](const Invocation& a) { return memory_of(a).allocated_bytes; }},
    {"cuda.memory_reserved(device=None)", function,
     [](const Invocation& a) { return memory_of(a).reserved_bytes; }},
    {"cuda.max_memory_allocated(device=None)", function,
     [](const Invocation& a) { return memory_of(a).peak_allocated_bytes; }},
    {"cuda.reset_peak_memory_stats(device=None)", function,
     [](const Invocation& a) { reset_peak_memory_stats(a.optional_device().value_or(default_device())); }},
};

}  // namespace
}  // namespace kiln::repl
