#pragma once

// An array's elements in a file, and how those of a type that kiln lacks are widened.

#include <cstdint>
#include <string_view>

#include "io/input.h"

namespace kiln::io {

struct StoredType {
  /// Empty where the format lacks the type.
  std::string_view npy_code;
  std::string_view safetensors_code;
  /// In the file.
  int bytes;
  /// What it loads as, which holds every value exactly, but for the upper half of uint64.
  DType dtype;
  /// For a float of 8 bits, its value.
  double (*decode)(std::uint8_t bits) = nullptr;
};

/// Null for a type that cannot be read. `code` is one of the two members above.
const StoredType* find_stored_type(std::string_view StoredType::*code, std::string_view text);
/// The one that a dtype is written as.
const StoredType& stored_type_of(DType dtype);

/// A row-major array as a header describes it.
struct StoredArray {
  const StoredType* type = nullptr;
  Dims shape;
  std::uint64_t offset = 0;
  bool big_endian = false;
};

/// In the file. Refuses a shape whose size overflows.
std::uint64_t byte_count(const Input& input, const StoredArray& array);
/// The caller has checked that the input holds that many bytes. `subject` names the array in an error.
Tensor read_array(const Input& input, const StoredArray& array, std::string_view subject,
                  const LoadOptions& options);

}  // namespace kiln::io
