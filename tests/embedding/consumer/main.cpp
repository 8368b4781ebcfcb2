// Touches each part of the library, since a static link takes only the parts that are reached.

#include <kiln/kiln.h>

#include <iostream>

// Destroyed after main has returned.
const kiln::Tensor kept = kiln::ones({1000});

int main() {
  const kiln::Tensor x = kiln::tensor({1.0, 2.0}, {.requires_grad = true});
  kiln::call("mul", {x, x}).sum().backward();
  kiln::save(x.grad(), "gradient.safetensors");
  std::cout << kiln::load("gradient.safetensors") << '\n';
  try {
    kept.view({7});
  } catch (const kiln::Error&) {
    std::cout << "caught\n";
  }
}
