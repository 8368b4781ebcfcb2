// Tensors from Python's data.

#include "kiln/creation.h"

#include "binding.h"
#include "operators.h"

namespace kiln::repl {
namespace {

// Signatures have to be literals.
#define OPTIONS "dtype=None, device=None, requires_grad=False, pin_memory=False"

/// The dtype and the device default to the input's.
TensorOptions options_like_input(const Invocation& a) {
  TensorOptions options = a.tensor_options();
  options.dtype = options.dtype.value_or(a.input().dtype());
  options.device = options.device.value_or(a.input().device());
  return options;
}

const Family creation{
    {"tensor(data, *, " OPTIONS ")", function,
     [](const Invocation& a) { return make_tensor(a.value("data"), a.tensor_options()); }},
    {"new_tensor(input, data, *, " OPTIONS ")", method,
     [](const Invocation& a) { return make_tensor(a.value("data"), options_like_input(a)); }},
};

#undef OPTIONS

}  // namespace
}  // namespace kiln::repl
