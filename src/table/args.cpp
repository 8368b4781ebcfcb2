// Reading a call's arguments as the types that the C++ API takes.

#include "core/errors.h"
#include "kiln/table.h"

namespace kiln::table {
namespace {

/// Python lets a bool pass for an int, but PyTorch's sizes and dimensions do not.
std::optional<std::int64_t> strict_integer(const Value& value) {
  if (value.is(Kind::integer)) return value.integer();
  if (!value.is_tensor()) return {};
  const Tensor& tensor = value.tensor();
  if (tensor.is_floating_point() || tensor.dtype() == bool_ || tensor.numel() != 1) return {};
  return tensor.item<std::int64_t>();
}

}  // namespace

bool Args::in_place() const {
  return (name_.ends_with('_') && !name_.ends_with("__")) || (has("inplace") && flag("inplace"));
}

std::size_t Args::position(std::string_view name) const {
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    if (parameters_[i].name == name) return i;
  }
  fail(name_, "the signature lacks '{}'", name);
}

bool Args::has(std::string_view name) const {
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    if (parameters_[i].name == name) return !values_[i]->is_none();
  }
  return false;
}

void Args::refuse(std::string_view name, std::string_view expected) const {
  fail(name_, "{} must be {}, got {}", name, expected, describe(position(name)));
}

const Value& Args::typed(std::string_view name, Kind kind, std::string_view expected) const {
  const Value& argument = value(name);
  if (!argument.is(kind)) refuse(name, expected);
  return argument;
}

std::span<const Value> Args::items(std::string_view name) const {
  const std::size_t at = position(name);
  const Value* argument = values_[at];
  if (parameters_[at].variadic && argument->items().size() == 1) argument = argument->items().data();
  return argument->is_list() ? argument->items() : std::span(argument, 1);
}

const Tensor& Args::tensor(std::string_view name) const {
  return typed(name, Kind::tensor, "a tensor").tensor();
}

Tensor Args::optional_tensor(std::string_view name) const {
  return value(name).is_none() ? Tensor() : tensor(name);
}

std::vector<Tensor> Args::tensors(std::string_view name, bool allow_none) const {
  if (allow_none && value(name).is_none()) return {};
  const std::span<const Value> given = items(name);
  std::vector<Tensor> result;
  result.reserve(given.size());
  for (const Value& item : given) {
    if (!item.is_tensor() && !(allow_none && item.is_none())) refuse(name, "a sequence of tensors");
    result.push_back(item.tensor());
  }
  return result;
}

Operand Args::operand(std::string_view name) const {
  const Value& argument = value(name);
  if (argument.is_tensor()) return argument.tensor();
  if (!argument.is_number() && !argument.is(Kind::wide_integer)) refuse(name, "a tensor or a number");
  return scalar(name);
}

Operand Args::optional_operand(std::string_view name) const {
  return value(name).is_none() ? Operand() : operand(name);
}

Scalar Args::scalar(std::string_view name) const {
  const Value& argument = value(name);
  if (argument.is_number()) return argument.scalar();
  if (argument.is_tensor() && argument.tensor().dim() == 0) return argument.tensor().item();
  refuse(name, argument.is(Kind::wide_integer) ? "a float, or fit in int64" : "a number");
}

std::optional<Scalar> Args::optional_scalar(std::string_view name) const {
  return value(name).is_none() ? std::nullopt : std::optional(scalar(name));
}

double Args::real(std::string_view name) const {
  const Value& argument = value(name);
  return argument.is_number() || argument.is(Kind::wide_integer) ? argument.real()
                                                                 : scalar(name).to<double>();
}

std::optional<double> Args::optional_real(std::string_view name) const {
  return value(name).is_none() ? std::nullopt : std::optional(real(name));
}

std::vector<double> Args::reals(std::string_view name) const {
  if (value(name).is_none()) return {};
  if (!value(name).is_list()) return {real(name)};
  std::vector<double> result;
  for (const Value& item : items(name)) {
    if (!item.is_number()) refuse(name, "a number or a sequence of numbers");
    result.push_back(item.real());
  }
  return result;
}

std::int64_t Args::integer(std::string_view name) const {
  const std::optional<std::int64_t> result = strict_integer(value(name));
  if (!result) refuse(name, "a 64-bit integer");
  return *result;
}

std::optional<std::int64_t> Args::optional_integer(std::string_view name) const {
  return value(name).is_none() ? std::nullopt : std::optional(integer(name));
}

std::int64_t Args::integer_item(std::string_view name, const Value& item) const {
  const std::optional<std::int64_t> result = strict_integer(item);
  if (!result) refuse(name, "64-bit integers");
  return *result;
}

std::vector<std::int64_t> Args::integers(std::string_view name) const {
  std::vector<std::int64_t> result;
  for (const Value& item : items(name)) result.push_back(integer_item(name, item));
  return result;
}

Dims Args::dims(std::string_view name) const {
  const std::span<const Value> given = items(name);
  if (given.size() > Dims::capacity)
    fail(name_, "{} has {} items, but a tensor has at most {} dimensions", name, given.size(), max_rank);
  Dims result;
  for (const Value& item : given) result.push_back(integer_item(name, item));
  return result;
}

Dims Args::optional_dims(std::string_view name) const { return value(name).is_none() ? Dims() : dims(name); }

bool Args::flag(std::string_view name) const {
  return typed(name, Kind::boolean, "True or False").integer() != 0;
}

const std::string& Args::text(std::string_view name) const {
  return typed(name, Kind::string, "a string").text();
}

std::optional<std::string_view> Args::optional_text(std::string_view name) const {
  return value(name).is_none() ? std::nullopt : std::optional<std::string_view>(text(name));
}

DType Args::dtype(std::string_view name) const {
  return typed(name, Kind::dtype, "a dtype, such as torch.float32").dtype();
}

std::optional<DType> Args::optional_dtype(std::string_view name) const {
  return has(name) ? std::optional(dtype(name)) : std::nullopt;
}

std::optional<Device> Args::optional_device(std::string_view name) const {
  if (!has(name)) return {};
  const Value& argument = value(name);
  if (argument.is(Kind::string)) return Device(argument.text());
  if (argument.is(Kind::integer)) return Device("cuda:" + std::to_string(argument.integer()));
  return typed(name, Kind::device, "a device, such as 'cpu' or 'cuda:0'").device();
}

std::optional<MemoryFormat> Args::optional_memory_format() const {
  if (!has("memory_format")) return {};
  return typed("memory_format", Kind::memory_format, "a format, such as torch.channels_last").memory_format();
}

GeneratorOptions Args::generator_options() const {
  if (!has("generator")) return {};
  return {typed("generator", Kind::generator, "a torch.Generator").generator()};
}

TensorOptions Args::tensor_options() const {
  return {.dtype = optional_dtype(),
          .device = optional_device(),
          .requires_grad = has("requires_grad") && flag("requires_grad"),
          .pin_memory = has("pin_memory") && flag("pin_memory"),
          .memory_format = optional_memory_format(),
          .generator = generator_options().generator};
}

}  // namespace kiln::table
