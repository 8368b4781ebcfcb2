#pragma once

#include <cstdint>
#include <string_view>

namespace kiln::jit {

/// An error that only the data can show. A kernel skips the element and writes `tag | fault` to its stream's
/// word.
enum class Fault : std::uint8_t {
  none,
  division_by_zero,
  index_out_of_range,
  not_a_probability,
  invalid_distribution
};

/// The low bits of the word hold the fault; the rest is the tag that names the operation.
inline constexpr int fault_bits = 8;

constexpr std::string_view describe(Fault fault) {
  switch (fault) {
    case Fault::division_by_zero:
      return "integer division by zero";
    case Fault::index_out_of_range:
      return "an index is out of range";
    case Fault::not_a_probability:
      return "a probability is not between 0 and 1";
    case Fault::invalid_distribution:
      return "a weight or a deviation is negative or not finite, or too few weights are positive";
    case Fault::none:
      break;
  }
  return "an error in the data";
}

}  // namespace kiln::jit
