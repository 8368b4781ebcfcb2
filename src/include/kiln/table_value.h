#pragma once

// What the entries of the table of operations take and give.

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kiln/tensor.h"

namespace kiln::table {

enum class Kind : std::uint8_t {
  none,
  boolean,
  integer,
  real,
  string,
  dtype,
  device,
  memory_format,
  tensor,
  list,
  /// One of Python's integers that does not fit in 64 bits, which serves only as a float.
  wide_integer,
  /// Anything else that an interpreter has, which no entry accepts.
  foreign,
  generator,
};

/// Copies are cheap, and share a list's items.
class KILN_API Value {
 public:
  /// None.
  Value() = default;
  template <Arithmetic T>
  Value(T number) : Value(Scalar(number)) {}
  Value(Scalar number)
      : kind_(number.is_floating_point() ? Kind::real : (number.is_bool() ? Kind::boolean : Kind::integer)),
        integer_(number.is_floating_point() ? 0 : number.to<std::int64_t>()),
        real_(number.to<double>()) {}
  /// None if the tensor is undefined.
  Value(Tensor tensor) : kind_(tensor.defined() ? Kind::tensor : Kind::none), tensor_(std::move(tensor)) {}
  Value(DType dtype) : kind_(Kind::dtype), integer_(static_cast<std::int64_t>(dtype)) {}
  Value(Device device) : kind_(Kind::device), integer_(device.is_cpu() ? -1 : device.index()) {}
  Value(MemoryFormat format) : kind_(Kind::memory_format), integer_(static_cast<std::int64_t>(format)) {}
  Value(const Generator& generator);
  Value(std::string text);
  Value(const char* text) : Value(std::string(text)) {}
  /// A list. `names` has one for each item, as in a named tuple, or none.
  Value(std::vector<Value> items, std::vector<std::string> names = {});
  Value(const std::vector<Tensor>& tensors);
  Value(const Dims& dims);
  /// A list whose items are named "values" and "indices".
  Value(const ValuesIndices& pair);

  static Value wide_integer(double nearest);
  static Value foreign();

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_none() const { return is(Kind::none); }
  bool is_tensor() const { return is(Kind::tensor); }
  bool is_list() const { return is(Kind::list); }
  /// A bool counts, as in Python.
  bool is_integer() const { return is(Kind::integer) || is(Kind::boolean); }
  bool is_number() const { return is_integer() || is(Kind::real); }

  // Each of these is for a value of its kind.
  std::int64_t integer() const { return integer_; }
  /// Of any number.
  double real() const { return real_; }
  Scalar scalar() const {
    return is(Kind::real) ? Scalar(real_) : (is(Kind::boolean) ? Scalar(integer_ != 0) : Scalar(integer_));
  }
  const Tensor& tensor() const { return tensor_; }
  DType dtype() const { return static_cast<DType>(integer_); }
  Device device() const {
    return integer_ < 0 ? Device() : Device(DeviceType::cuda, static_cast<int>(integer_));
  }
  MemoryFormat memory_format() const { return static_cast<MemoryFormat>(integer_); }
  const Generator& generator() const;
  // These are empty for a value of another kind.
  const std::string& text() const;
  std::span<const Value> items() const;
  std::span<const std::string> names() const;

 private:
  struct Contents;

  Kind kind_ = Kind::none;
  std::int64_t integer_ = 0;
  double real_ = 0;
  Tensor tensor_;
  std::shared_ptr<const Contents> contents_;
};

/// As Python writes it, but a tensor is its dtype and shape.
KILN_API std::string to_string(const Value& value);

}  // namespace kiln::table
