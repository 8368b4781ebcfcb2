// The elements that are left when a run's last vector is full.
#include "cpu/map_run.h"

constexpr int narrowest_operand() {
  int bytes = 8;
#define X(name, Type, access) \
  if (access != uniform && int(sizeof(Type)) < bytes) bytes = sizeof(Type);
  KILN_OPERANDS(X)
#undef X
  return bytes;
}

// The elements in one step of the vectorised loop.
#if defined(__AVX512F__)
constexpr int loop_step = 64 / narrowest_operand();
#elif defined(__AVX2__)
constexpr int loop_step = 32 / narrowest_operand();
#else
constexpr int loop_step = 16 / narrowest_operand();
#endif

// One element of a costly expression takes as long as a vector of them.
#define X(name, Type, access) &&access == dense
constexpr bool overlaps_tails = is_specialised && table_count == 0 && element_cost >= 8 KILN_OUTPUTS(X);
#undef X

// Where that pays, the tail is computed as the end of one more whole step. That comes first and goes to a
// buffer, because an output may be an input.
KILN_INLINE void map_with_tail(const Context& context, const Pointers& pointers, const Strides& strides,
                               const Offsets& start, i64 length, u32& fault) {
  const i64 tail = overlaps_tails && length > loop_step && length % loop_step > 1 ? length % loop_step : 0;
#define X(name, Type, access) alignas(64) Type name[loop_step];
  KILN_OUTPUTS(X)
#undef X
  KILN_NOT_UNROLLED
  for (int passes = tail == 0 ? 1 : 2; passes > 0; --passes) {
    Pointers targets = pointers;
    Offsets from = start;
    if (passes == 2) {
      from = along_run(start, strides, length - loop_step);
#define X(name, Type, access) \
  targets.name = name;        \
  from.name = 0;
      KILN_OUTPUTS(X)
#undef X
    }
    map_run(context, targets, strides, from, passes == 2 ? loop_step : length - tail, fault);
  }
  if (tail == 0) return;
#define X(name, Type, access) \
  __builtin_memcpy(pointers.name + start.name + length - loop_step, name, sizeof name);
  KILN_OUTPUTS(X)
#undef X
}
