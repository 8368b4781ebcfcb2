#pragma once

#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>
#include <utility>
#include <vector>

#include "ptx/execute.h"
#include "ptx/races.h"

namespace sim {

using LaneMask = uint32_t;

/// What the warps of the running thread block share.
struct ThreadBlock {
  GlobalMemory* global = nullptr;
  Region shared;
  RaceDetector races;
  Region parameters;
  std::array<Region, 8> recent_regions;
  size_t next_recent = 0;
  uint32_t threads = 0;
  uint32_t votes_cast = 0;     ///< for the coming barrier
  uint32_t votes_counted = 0;  ///< at the last one
  /// Of the matrix product that is running, which has more operands than an `Instruction` holds.
  std::array<std::array<float, 16>, 16> left_factor{};
  std::array<std::array<float, 8>, 16> right_factor{};
};

/// An asynchronous copy to shared memory that its lanes have not waited for.
struct PendingCopy {
  LaneMask lanes = 0;
  std::array<uint64_t, warp_size> targets{};
  std::array<std::array<uint32_t, warp_size>, 4> words{};
};

/// How a lane holds a T.
template <class T>
using Lane =
    std::conditional_t<sizeof(T) >= 4, T, std::conditional_t<std::is_signed_v<T>, int32_t, uint32_t>>;

/// The slot that results pass through when only some lanes are active.
inline constexpr Slot scratch_slot = 0;

struct Warp {
  std::byte* frame = nullptr;
  Region local;  ///< lane 0's; each further lane's follows
  ThreadBlock* block = nullptr;
  uint32_t index = 0;  ///< within the block
  LaneMask live = 0;
  LaneMask active = 0;
  std::vector<PendingCopy> pending_copies;

  template <class T>
  Lane<T>* lanes(Slot slot) const {
    return reinterpret_cast<Lane<T>*>(frame + slot);
  }

  /// Sets the active lanes of `slot` to value(lane). All lanes are computed, so that the loop vectorises.
  template <class T, class Value>
  void assign(Slot slot, Value value) {
    const bool whole = active == live;
    Lane<T>* out = lanes<T>(whole ? slot : scratch_slot);
    // Operands are the same slot or disjoint ones, which the compiler cannot know.
#if defined(__clang__)
#pragma clang loop vectorize(assume_safety)
#else
#pragma GCC ivdep
#endif
    for (int lane = 0; lane < warp_size; ++lane) {
      out[lane] = value(lane);  // NOLINT(bugprone-signed-char-misuse): sign extension is meant
    }
    if (!whole) keep_active_lanes(slot, sizeof(T) == 8);
  }

  /// The active lanes in which a predicate holds.
  LaneMask lanes_where(Slot predicate) const;

 private:
  void keep_active_lanes(Slot slot, bool wide) const;
};

template <class Visit>
void for_each_lane(LaneMask mask, Visit visit) {
  for (; mask != 0; mask &= mask - 1) visit(std::countr_zero(mask));
}

constexpr uint32_t truth(bool condition) { return condition ? ~uint32_t{0} : 0; }

/// From the bits of a float16 to those of a float32.
inline constexpr auto widen_half = []<class T>(T half) {
  const T magnitude = half & 0x7FFF;
  const T finite = std::bit_cast<T>(std::bit_cast<float>(magnitude << 13) * 0x1p112F);
  return (half & 0x8000) << 16 | (magnitude >= 0x7C00 ? magnitude << 13 | 0x7F800000 : finite);
};

namespace detail {

/// The hardware's single-precision arithmetic gives one NaN, whose mantissa is all ones.
template <class T>
T canonical(T value) {
  if constexpr (std::is_same_v<T, float>) return std::isnan(value) ? std::bit_cast<float>(0x7FFFFFFF) : value;
  return value;
}

template <class Formula, class T, class Result, class... Inputs, size_t... index>
void apply(Warp& warp, const Instruction& instruction, std::index_sequence<index...> /*unused*/) {
  [&](const Lane<Inputs>*... inputs) {
    warp.assign<Result>(instruction.out[0], [=](int lane) {
      return canonical(Formula{}.template operator()<T>(static_cast<Inputs>(inputs[lane])...));
    });
  }(warp.lanes<Inputs>(instruction.in[index])...);
}

template <class T, class Formula, class Result, class... Inputs>
Handler handler_of(Result (Formula::* /*signature*/)(Inputs...) const) {
  return [](Warp& warp, const Instruction& instruction) {
    apply<Formula, T, Result, Inputs...>(warp, instruction, std::index_sequence_for<Inputs...>{});
  };
}

}  // namespace detail

template <class T>
inline constexpr Type type_of{std::is_floating_point_v<T>
                                  ? Type::floating
                                  : (std::is_signed_v<T> ? Type::signed_int : Type::unsigned_int),
                              8 * sizeof(T)};

/// A set of types that an instruction exists for.
template <class... Ts>
struct Types {
  /// make<T>() for the T that `type` names, or null.
  template <class Make>
  static Handler choose(Type type, Make make) {
    Handler handler = nullptr;
    ((handler = type == type_of<Ts> ? make.template operator()<Ts>() : handler), ...);
    return handler;
  }

  /// The handler that computes a formula, written as a lambda template for one lane.
  template <class Formula>
  static Handler each(Type type, Formula /*formula*/) {
    return choose(type, []<class T>() { return detail::handler_of<T>(&Formula::template operator()<T>); });
  }
};

using Bits = Types<uint16_t, uint32_t, uint64_t>;
using Words = Types<uint32_t, uint64_t>;
using SignedIntegers = Types<int16_t, int32_t, int64_t>;
using Integers = Types<uint16_t, uint32_t, uint64_t, int16_t, int32_t, int64_t>;
using AllIntegers = Types<uint8_t, uint16_t, uint32_t, uint64_t, int8_t, int16_t, int32_t, int64_t>;
using Floats = Types<float, double>;
using Numbers = Types<uint16_t, uint32_t, uint64_t, int16_t, int32_t, int64_t, float, double>;

/// The handler of a formula that exists for one type only.
template <class T = uint32_t, class Formula>
Handler only(Formula formula) {
  return Types<T>::each(type_of<T>, formula);
}

}  // namespace sim
