#pragma once

// Matrices far larger than the caches.

#include "case.h"

namespace benchmark {

inline Tensor matrix() { return input({side, side}); }

/// Repeated on its own results, exp would overflow and tanh would shrink towards zero.
inline Work on_fresh_values(Tensor (*in_place)(const Tensor&)) {
  const Tensor a = matrix();
  return {[a, in_place] { return in_place(a); }, [a, original = a.clone()] { a.copy_(original); }};
}

inline void add_large_cases(Cases& cases) {
  const auto add = [&cases](const char* group, const char* name, int matrices_moved, Work (*prepare)()) {
    cases.push_back({group, name, prepare, matrices_moved * matrix_bytes});
  };
  // None of these allocates a matrix, so they compare loops and not allocators.
  add("large", "in-place add", 3,
      []() -> Work { return [a = matrix(), b = matrix()] { return a.add_(b); }; });
  add("large", "in-place broadcast add", 2,
      []() -> Work { return [a = matrix(), row = input({side})] { return a.add_(row); }; });
  add("large", "in-place exp", 2, [] { return on_fresh_values([](const Tensor& a) { return a.exp_(); }); });
  add("large", "in-place tanh", 2, [] { return on_fresh_values([](const Tensor& a) { return a.tanh_(); }); });
  add("large", "sum over dimension 0", 1, []() -> Work { return [a = matrix()] { return a.sum(0); }; });
  add("large", "sum over dimension 1", 1, []() -> Work { return [a = matrix()] { return a.sum(1); }; });
  add("large", "sum of all", 1, []() -> Work { return [a = matrix()] { return a.sum(); }; });

  add("new-tensor", "add", 3, []() -> Work { return [a = matrix(), b = matrix()] { return a + b; }; });
  add("new-tensor", "broadcast add", 2,
      []() -> Work { return [a = matrix(), row = input({side})] { return a + row; }; });
  add("new-tensor", "exp", 2, []() -> Work { return [a = matrix()] { return a.exp(); }; });
  add("new-tensor", "tanh", 2, []() -> Work { return [a = matrix()] { return a.tanh(); }; });

  add("transposed", "add", 3, []() -> Work { return [a = matrix(), b = matrix()] { return a + b.t(); }; });
  add("transposed", "copy", 2, []() -> Work { return [a = matrix()] { return a.t().contiguous(); }; });
}

}  // namespace benchmark
