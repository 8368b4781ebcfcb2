// The small value types of the public API: DType, Dims and Scalar.

#include <cmath>
#include <ostream>

#include "core/errors.h"

namespace kiln {
namespace {

constexpr std::string_view dtype_names[] = {"bool",  "uint8",   "int8",     "int16",   "int32",
                                            "int64", "float16", "bfloat16", "float32", "float64"};

}  // namespace

std::string_view to_string(DType dtype) { return dtype_names[static_cast<int>(dtype)]; }

std::optional<DType> parse_dtype(std::string_view name) {
  for (const DType dtype : all_dtypes) {
    if (to_string(dtype) == name) return dtype;
  }
  return std::nullopt;
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << to_string(dtype); }

void Dims::throw_too_long() {
  fail("Dims", "more than {} values; a tensor has at most {} dimensions", int{capacity}, max_rank);
}

std::string to_string(const Dims& dims) {
  std::string text = "[";
  for (int i = 0; i < dims.size(); ++i) text += (i == 0 ? "" : ", ") + std::to_string(dims[i]);
  return text + "]";
}

std::ostream& operator<<(std::ostream& out, const Dims& dims) { return out << to_string(dims); }

std::int64_t Scalar::to_integer(std::int64_t lowest, std::uint64_t highest) const {
  const bool is_convertible = !is_floating_point() || (real_ >= -0x1p63 && real_ < 0x1p63);
  if (is_convertible) {
    const std::int64_t value = is_floating_point() ? static_cast<std::int64_t>(real_) : integer_;
    if (value >= lowest && (value < 0 || static_cast<std::uint64_t>(value) <= highest)) return value;
  }
  fail("Scalar", "{} does not fit an integer from {} to {}", *this, lowest, highest);
}

void Scalar::throw_too_large(std::uint64_t value) { fail("Scalar", "{} does not fit int64", value); }

std::string to_string(Scalar value) {
  if (value.is_bool()) return value.to<bool>() ? "True" : "False";
  if (!value.is_floating_point()) return std::to_string(value.to<std::int64_t>());
  const auto real = value.to<double>();
  if (std::isnan(real)) return "nan";
  const std::string text = fmt::format("{}", real);
  return text.find_first_of(".ei") == std::string::npos ? text + ".0" : text;
}

std::ostream& operator<<(std::ostream& out, Scalar value) { return out << to_string(value); }

}  // namespace kiln
