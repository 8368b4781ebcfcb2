#pragma once

#include <cstdint>
#include <string_view>

namespace kiln::jit {

/// An element type, in the order of `kiln::DType`. `f16` and `bf16` are only stored: values of them are
/// `f32`.
enum class Type : std::uint8_t { b8, u8, i8, i16, i32, i64, f16, bf16, f32, f64 };

constexpr bool is_float(Type type) { return type >= Type::f16; }

constexpr Type compute_type(Type type) { return type == Type::f16 || type == Type::bf16 ? Type::f32 : type; }

constexpr int size_of(Type type) {
  constexpr int sizes[] = {1, 1, 1, 2, 4, 8, 2, 2, 4, 8};
  return sizes[static_cast<int>(type)];
}

/// The name in kernel source of the type as it is stored.
constexpr std::string_view storage_name(Type type) {
  constexpr std::string_view names[] = {"b8", "u8", "i8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64"};
  return names[static_cast<int>(type)];
}

/// The name in kernel source of the type as it is computed with.
constexpr std::string_view value_name(Type type) {
  return type == Type::b8 ? "bool" : storage_name(compute_type(type));
}

}  // namespace kiln::jit
