#pragma once

// Tensors so small that the time is the library's own overhead.

#include "case.h"

namespace benchmark {

inline void add_small_cases(Cases& cases) {
  const auto add = [&cases](const char* name, Work (*prepare)()) {
    cases.push_back({"small", name, prepare});
  };
  add("0-dim add", []() -> Work { return [a = input({}), b = input({})] { return a + b; }; });
  add("0-dim repeat", []() -> Work { return [a = input({})] { return a.repeat({2, 3}); }; });
  add("empty mul_", []() -> Work { return [a = input({0, 4}), b = input({4})] { return a.mul_(b); }; });
  add("16-element add", []() -> Work { return [a = input({16}), b = input({16})] { return a + b; }; });
  add("16 elements times a number", []() -> Work { return [a = input({16})] { return a * 2.5; }; });
  add("8x8 transposed add", []() -> Work {
    return [a = input({8, 8}), b = input({8, 8})] { return a + b.t(); };
  });
  add("8x8 row sum", []() -> Work { return [a = input({8, 8})] { return a.sum(1); }; });
}

}  // namespace benchmark
