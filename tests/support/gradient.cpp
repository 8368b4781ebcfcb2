#include "support/gradient.h"

#include <doctest/doctest.h>

#include "kiln/autograd.h"
#include "support/random.h"

namespace kiln::test {
namespace {

Number weighted_sum(const Tensor& tensor, const Array& weights) {
  const Array array = read(tensor);
  Number sum = 0;
  for (std::size_t i = 0; i < array.values.size(); ++i) sum += array.values[i] * weights.values.at(i);
  return sum;
}

}  // namespace

void expect_gradient(const std::function<Tensor(const Tensors&)>& function, const Tensors& inputs,
                     Tolerance tolerance, Where where) {
  std::vector<Array> arrays;
  for (const Tensor& input : inputs) arrays.push_back(read(input));
  const auto copies = [&] {
    Tensors tensors;
    for (std::size_t i = 0; i < inputs.size(); ++i) tensors.push_back(make(arrays[i], {inputs[i].stride()}));
    return tensors;
  };

  const Tensors leaves = copies();
  for (const Tensor& leaf : leaves) leaf.requires_grad_(leaf.dtype() == float64);
  const Tensor output = function(leaves);
  // Unequal weights, so that a gradient sent to the wrong element shows.
  const Array weights = Random(1).array(output.shape(), output.dtype(), {0.5, 1.5});
  output.backward(make(weights));

  const NoGradGuard no_grad;
  const double step = 0x1p-20;
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    if (arrays[input].dtype != float64) continue;
    Array slopes{arrays[input].shape, float64, {}};
    for (Number& value : arrays[input].values) {
      const Number original = value;
      value = original + step;
      const Number above = weighted_sum(function(copies()), weights);
      value = original - step;
      const Number below = weighted_sum(function(copies()), weights);
      value = original;
      slopes.values.push_back((above - below) / (2 * step));
    }
    CAPTURE(input);
    expect_array(leaves[input].grad(), slopes, tolerance, where);
  }
}

}  // namespace kiln::test
