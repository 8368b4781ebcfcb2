// The element types. Kernels include no standard or toolkit header.

using u8 = unsigned char;
using i8 = signed char;
using u16 = unsigned short;
using i16 = short;
using u32 = unsigned int;
using i32 = int;
using u64 = unsigned long long;
using i64 = long long;
using f32 = float;
using f64 = double;

// These three are only stored. `widen` gives the value to compute with, and `narrow` stores it.
enum class b8 : u8 {};
enum class f16 : u16 {};
enum class bf16 : u16 {};
// A bfloat16 output whose values need no rounding.
enum class exact_bf16 : u16 {};

// An operand with no memory, whose value is its own offset.
struct Counter {
  i64 start;
};

template <class T>
struct Traits {
  using Value = T;
  using Pointer = T*;
};
template <>
struct Traits<b8> {
  using Value = bool;
  using Pointer = b8*;
};
template <>
struct Traits<f16> {
  using Value = f32;
  using Pointer = f16*;
};
template <>
struct Traits<bf16> {
  using Value = f32;
  using Pointer = bf16*;
};
template <>
struct Traits<exact_bf16> {
  using Value = f32;
  using Pointer = exact_bf16*;
};
template <>
struct Traits<Counter> {
  using Value = i64;
  using Pointer = Counter;
};

template <class T>
using Value = typename Traits<T>::Value;
template <class T>
using Pointer = typename Traits<T>::Pointer;
