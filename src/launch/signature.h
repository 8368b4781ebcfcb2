#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "jit/type.h"
#include "kiln/dtype.h"

namespace kiln::launch {

constexpr jit::Type type_of(DType dtype) { return static_cast<jit::Type>(dtype); }
constexpr DType dtype_of(jit::Type type) { return static_cast<DType>(type); }

enum class Role : std::uint8_t {
  input,    // a tensor, read at each position of the iteration space
  output,   // a tensor, written there
  number,   // a launch argument
  counter,  // a position; see jit::Input
  table,    // a tensor that the kernel addresses itself
};

/// All that tells one use of a definition from another: its arguments' roles and dtypes, in order, and a few
/// attributes. Never a size, a stride or a user's number.
class Signature {
 public:
  static constexpr int max_slots = 38;
  static constexpr int max_attributes = 4;

  int size() const { return size_; }
  Role role(int slot) const { return static_cast<Role>(slots_[slot] >> 4); }
  DType dtype(int slot) const { return static_cast<DType>(slots_[slot] & 15); }
  /// False when it is full.
  bool add(Role role, DType dtype) {
    if (size_ == max_slots) return false;
    slots_[size_++] = static_cast<std::uint8_t>(static_cast<int>(role) << 4 | static_cast<int>(dtype));
    return true;
  }

  /// The dtype that promotion chose; unless set, that of the first output.
  DType promoted() const;
  void set_promoted(DType dtype) { promoted_ = static_cast<std::uint8_t>(dtype) + 1; }

  /// Choices that change the kernel, such as a padding mode. Manifests store them, so a value keeps its
  /// meaning.
  std::int32_t attribute(int i) const { return attributes_[i]; }
  void set_attribute(int i, std::int32_t value) { attributes_[i] = value; }

  std::uint64_t hash() const;
  friend bool operator==(const Signature& a, const Signature& b) {
    return __builtin_memcmp(&a, &b, sizeof a) == 0;
  }

 private:
  std::array<std::uint8_t, max_slots> slots_{};
  std::uint8_t size_ = 0;
  std::uint8_t promoted_ = 0;
  std::array<std::int32_t, max_attributes> attributes_{};
};

/// "(float32, number float32) -> bool as float32 with 1, 2". The last two parts appear only when they say
/// something.
std::string to_string(const Signature& signature);

}  // namespace kiln::launch
