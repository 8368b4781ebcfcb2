#pragma once

// An optimizer as a user writes one.

#include <kiln/kiln.h>

namespace kiln::test {

struct Adagrad : optim::CustomOptimizer {
  explicit Adagrad(TensorList parameters, double lr = 0.1)
      : CustomOptimizer("Adagrad", parameters, {{"lr_decay", 0.5}, {"lr", lr}}, {{"sum", 0.25}}) {}

  void update(const optim::Update& x) override {
    const Tensor sum = x.state("sum").addcmul_(x.grad, x.grad);
    x.parameter.sub_(x.grad / sum.sqrt() * (x.lr / (1 + (x.step - 1) * x.option("lr_decay"))));
  }
};

}  // namespace kiln::test
