#include "jit/target.h"

#include <fmt/core.h>

#include <charconv>
#include <stdexcept>

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace kiln::jit {
namespace {

#ifdef __x86_64__
bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

/// The levels of the x86-64 psABI. `__builtin_cpu_supports` also asks whether the system saves the registers.
std::string host_level() {
  unsigned unused = 0;
  unsigned basic = 0;
  unsigned extended = 0;
  __get_cpuid(1, &unused, &unused, &basic, &unused);
  __get_cpuid(0x80000001, &unused, &unused, &extended, &unused);
  __builtin_cpu_init();
  if (!has_all(basic, bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT | bit_CMPXCHG16B)) return "generic";
  const bool v3 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
                  __builtin_cpu_supports("bmi2") && has_all(basic, bit_FMA | bit_F16C | bit_MOVBE) &&
                  has_all(extended, bit_LZCNT);
  if (!v3) return "x86-64-v2";
  const bool v4 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                  __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("avx512dq") &&
                  __builtin_cpu_supports("avx512vl");
  return v4 ? "x86-64-v4" : "x86-64-v3";
}
#else
std::string host_level() { return "generic"; }
#endif

}  // namespace

Target parse_target(std::string_view name) {
  if (name == "generic" || name == "x86-64-v2" || name == "x86-64-v3" || name == "x86-64-v4") {
    return {Platform::cpu, std::string(name)};
  }
  Target target{Platform::cuda, std::string(name)};
  const int number = architecture_number(target);
  const bool spelled_well = name == fmt::format("sm_{}", number) || name == fmt::format("compute_{}", number);
  if (spelled_well && number >= 10 && number < 1000) return target;
  throw std::runtime_error(fmt::format(
      "'{}' is not a target; use x86-64-v2, x86-64-v3, x86-64-v4, generic, or a GPU's such as sm_90", name));
}

const Target& host_target() {
  static const Target* const target = new Target{Platform::cpu, host_level()};
  return *target;
}

bool runs_on(const Target& code, const Target& machine) {
  const int built = architecture_number(code);
  const int present = architecture_number(machine);
  if (code.platform != machine.platform || built > present) return false;
  // The driver compiles PTX for any later GPU, but a cubin runs only within its major version.
  return !code.name.starts_with("sm_") || built / 10 == present / 10;
}

int architecture_number(const Target& target) {
  const std::string& name = target.name;
  int number = 0;
  std::from_chars(name.data() + (name.find_last_not_of("0123456789") + 1), name.data() + name.size(), number);
  return number;
}

}  // namespace kiln::jit
