#pragma once

// From a `Call` to a step, and from a step's loop to a launch.

#include "launch/call.h"
#include "launch/steps/recording.h"

namespace kiln::launch {

class CallRecord {
 public:
  static void keep(Recording& recording, const Call& call, const Dims& shape, std::optional<DimMask> reduced);
  static void keep(Recording& recording, const Call& call, const Geometry& geometry,
                   std::span<const std::byte> own);

  /// `addresses` has that of each buffer. The caller has marked their use.
  static void run(const Loop& loop, std::span<char* const> addresses, Device device);

 private:
  class TemplateLaunch;

  static Place place_in_slot(Recording& recording, const Call& call, int slot, int& numbers);
};

/// The address of an operand's first element, or the value that a counter or a number passes instead.
inline std::uint64_t word_of(const Place& place, std::span<char* const> addresses) {
  if (place.role == Role::number || place.role == Role::counter) return place.offset;
  if (place.buffer == no_buffer) return 0;
  return reinterpret_cast<std::uintptr_t>(addresses[place.buffer]) + place.offset * element_size(place.dtype);
}

}  // namespace kiln::launch
