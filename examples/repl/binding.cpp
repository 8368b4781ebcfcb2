#include "binding.h"

#include <fmt/core.h>

#include "operators.h"

namespace kiln::repl {
namespace {

/// Python lets a bool pass for an int, but PyTorch's sizes and dimensions do not.
std::optional<std::int64_t> strict_integer(const Value& value) {
  const Value integer = as_integer(value);
  if (!integer.is(Type::integer) || integer.integer() != static_cast<std::int64_t>(integer.integer()))
    return {};
  return static_cast<std::int64_t>(integer.integer());
}

}  // namespace

Invocation::Invocation(Interpreter& interpreter, std::string_view name,
                       const std::vector<Parameter>& parameters, std::vector<Value> values)
    : interpreter_(&interpreter), name_(name), parameters_(&parameters), values_(std::move(values)) {}

bool Invocation::in_place() const { return name_.ends_with('_') || (has("inplace") && flag("inplace")); }

const Value* Invocation::find(std::string_view name) const {
  for (std::size_t i = 0; i < values_.size(); ++i) {
    if (parameters()[i].name == name) return &values_[i];
  }
  return nullptr;
}

const Value& Invocation::value(std::string_view name) const {
  const Value* found = find(name);
  if (found == nullptr) throw std::logic_error(fmt::format("{}: the signature lacks '{}'", name_, name));
  return *found;
}

bool Invocation::has(std::string_view name) const {
  const Value* found = find(name);
  return found != nullptr && !found->is_none();
}

void Invocation::refuse(std::string_view name, std::string_view expected) const {
  throw ValueError(fmt::format("{}: {} must be {}, got {}", name_, name, expected, summary(value(name))));
}

const Value& Invocation::typed(std::string_view name, Type type, std::string_view expected) const {
  const Value& argument = value(name);
  if (!argument.is(type)) refuse(name, expected);
  return argument;
}

const Tensor& Invocation::tensor(std::string_view name) const {
  return typed(name, Type::tensor, "a tensor").tensor();
}

Tensor Invocation::optional_tensor(std::string_view name) const {
  return value(name).is_none() ? Tensor() : tensor(name);
}

std::vector<Tensor> Invocation::tensors(std::string_view name, bool allow_none) const {
  const Value& argument = value(name);
  if (argument.is_tensor()) return {argument.tensor()};
  if (argument.is_none() && allow_none) return {};
  if (!argument.is_sequence()) refuse(name, "a sequence of tensors");
  std::vector<Tensor> result;
  for (const Value& item : argument.items()) {
    if (!item.is_tensor() && !(allow_none && item.is_none())) refuse(name, "a sequence of tensors");
    result.push_back(item.tensor());
  }
  return result;
}

Operand Invocation::operand(std::string_view name) const {
  const Value& argument = value(name);
  if (argument.is_tensor()) return argument.tensor();
  if (!argument.is_number()) refuse(name, "a tensor or a number");
  return scalar(name);
}

Operand Invocation::optional_operand(std::string_view name) const {
  return value(name).is_none() ? Operand() : operand(name);
}

Scalar Invocation::scalar(std::string_view name) const {
  const Value& argument = value(name);
  if (argument.is_tensor() && argument.tensor().dim() == 0) return argument.tensor().item();
  if (!argument.is_number()) refuse(name, "a number");
  if (argument.is(Type::integer) && !strict_integer(argument)) refuse(name, "a float, or fit in int64");
  return argument.scalar();
}

std::optional<Scalar> Invocation::optional_scalar(std::string_view name) const {
  return value(name).is_none() ? std::nullopt : std::optional(scalar(name));
}

double Invocation::real(std::string_view name) const {
  return value(name).is_number() ? value(name).real() : scalar(name).to<double>();
}

std::optional<double> Invocation::optional_real(std::string_view name) const {
  return value(name).is_none() ? std::nullopt : std::optional(real(name));
}

std::int64_t Invocation::integer(std::string_view name) const {
  const std::optional<std::int64_t> result = strict_integer(value(name));
  if (!result) refuse(name, "a 64-bit integer");
  return *result;
}

std::optional<std::int64_t> Invocation::optional_integer(std::string_view name) const {
  return value(name).is_none() ? std::nullopt : std::optional(integer(name));
}

std::vector<std::int64_t> Invocation::integers(std::string_view name) const {
  const Value* argument = &value(name);
  const bool is_variadic = parameters()[argument - values_.data()].variadic;
  if (is_variadic && argument->items().size() == 1) argument = argument->items().data();
  std::vector<std::int64_t> result;
  for (const Value& item : argument->is_sequence() ? std::span(argument->items()) : std::span(argument, 1)) {
    const std::optional<std::int64_t> integer = strict_integer(item);
    if (!integer) refuse(name, "64-bit integers");
    result.push_back(*integer);
  }
  return result;
}

Dims Invocation::dims(std::string_view name) const {
  const std::vector<std::int64_t> items = integers(name);
  if (items.size() > Dims::capacity) {
    throw ValueError(fmt::format("{}: {} has {} items, but a tensor has at most {} dimensions", name_, name,
                                 items.size(), max_rank));
  }
  return items;
}

Dims Invocation::optional_dims(std::string_view name) const {
  return value(name).is_none() ? Dims() : dims(name);
}

bool Invocation::flag(std::string_view name) const {
  return typed(name, Type::boolean, "True or False").integer() != 0;
}

const std::string& Invocation::text(std::string_view name) const {
  return typed(name, Type::string, "a string").text();
}

std::optional<std::string_view> Invocation::optional_text(std::string_view name) const {
  return value(name).is_none() ? std::nullopt : std::optional<std::string_view>(text(name));
}

DType Invocation::dtype(std::string_view name) const {
  const Value& argument = value(name);
  if (argument.is(Type::function)) {
    // Python's own types stand for the dtypes that hold them.
    if (argument.text() == "float") return float64;
    if (argument.text() == "int") return int64;
    if (argument.text() == "bool") return bool_;
  }
  return typed(name, Type::dtype, "a dtype, such as torch.float32").dtype();
}

std::optional<DType> Invocation::optional_dtype(std::string_view name) const {
  return has(name) ? std::optional(dtype(name)) : std::nullopt;
}

std::optional<Device> Invocation::optional_device(std::string_view name) const {
  if (!has(name)) return {};
  const Value& argument = value(name);
  if (argument.is(Type::string)) return Device(argument.text());
  if (argument.is(Type::integer)) return Device("cuda:" + repr(argument));
  return typed(name, Type::device, "a device, such as 'cpu' or 'cuda:0'").device();
}

std::optional<MemoryFormat> Invocation::optional_memory_format() const {
  if (!has("memory_format")) return {};
  return typed("memory_format", Type::memory_format, "a format, such as torch.channels_last").memory_format();
}

TensorOptions Invocation::tensor_options() const {
  return {.dtype = optional_dtype(),
          .device = optional_device(),
          .requires_grad = has("requires_grad") && flag("requires_grad"),
          .pin_memory = has("pin_memory") && flag("pin_memory"),
          .memory_format = optional_memory_format()};
}

}  // namespace kiln::repl
