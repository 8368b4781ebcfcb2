#pragma once

#include <kiln/graph.h>

#include "support/testing.h"

namespace kiln::test {

/// Runs a step by calling it, or by replaying a graph of it.
class Stepper {
 public:
  Stepper(bool is_captured, std::function<void()> step) : step_(std::move(step)) {
    if (is_captured) graph_ = Graph(step_);
  }

  void operator()(int times = 1) const {
    for (int i = 0; i < times; ++i) graph_.defined() ? graph_.replay() : step_();
  }
  void eagerly() const { step_(); }

 private:
  std::function<void()> step_;
  Graph graph_;
};

/// The program's result is the same whether its steps are called or captured.
inline void expect_replay_is_eager(const std::function<Tensor(bool is_captured)>& program,
                                   Where where = Where()) {
  const Tensor eager = program(false);
  expect_equal(program(true), eager, where);
}

}  // namespace kiln::test
