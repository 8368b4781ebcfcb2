#pragma once

// The most arithmetic that one thread can do. Multiplications and additions must be fused when this is
// compiled.

namespace benchmark {

using Floats4 = float __attribute__((vector_size(16)));
using Floats8 = float __attribute__((vector_size(32)));
using Floats16 = float __attribute__((vector_size(64)));

/// Independent chains of multiply-adds in registers, enough to hide their latency. Returns the operations
/// done.
template <class Vector>
[[gnu::always_inline]] inline double multiply_and_add(int steps) {
  constexpr int chains = 12;
  volatile float opaque = 0.5F;
  const Vector half = Vector{} + opaque;
  Vector sums[chains];
  for (Vector& sum : sums) sum = Vector{} + opaque;
  for (int step = 0; step < steps; ++step) {
#pragma GCC unroll 12
    for (Vector& sum : sums) sum = sum * half + half;
  }
  Vector total{};
  for (const Vector& sum : sums) total += sum;
  constexpr int lanes = sizeof(Vector) / sizeof(float);
  for (int lane = 0; lane < lanes; ++lane) opaque = total[lane];
  return 2.0 * lanes * chains * steps;
}

#ifdef __x86_64__
[[gnu::target("avx512f")]] inline double with_avx512(int steps) { return multiply_and_add<Floats16>(steps); }
[[gnu::target("avx2,fma")]] inline double with_avx2(int steps) { return multiply_and_add<Floats8>(steps); }
#endif

inline double with_widest_vectors(int steps = 10'000'000) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return with_avx512(steps);
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return with_avx2(steps);
#endif
  return multiply_and_add<Floats4>(steps);
}

}  // namespace benchmark
