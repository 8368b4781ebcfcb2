#pragma once

// Trading time for memory: what a function saves for backward is dropped, and computed again when backward
// needs it. This is `torch.utils.checkpoint` with `use_reentrant=False`. See docs/autograd.md.
//
//     x = kiln::checkpoint_activations([&block](const kiln::Tensor& x) { return block(x); }, x);

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "kiln/module.h"
#include "kiln/tensor.h"

namespace kiln {

namespace nn {
class Sequential;
}

namespace detail {

/// Calls `first` now, and `again`, with tensors that equal `inputs`, whenever backward needs what that saved.
KILN_API void run_checkpointed(const std::function<void()>& first,
                               std::function<void(const std::vector<Tensor>&)> again, TensorList inputs);

}  // namespace detail

/// Returns `function(inputs)`. A copy of the function is called again during backward, and must do the same
/// then, so whatever it refers to must live until then.
template <std::invocable<const std::vector<Tensor>&> Function>
auto checkpoint_activations(const Function& function, const std::vector<Tensor>& inputs) {
  if constexpr (std::derived_from<Function, nn::Module>) {
    return checkpoint_activations(std::cref(function), inputs);
  } else {
    const std::decay_t<const Function&> kept = function;
    std::optional<std::decay_t<decltype(kept(inputs))>> result;
    detail::run_checkpointed([&] { result.emplace(kept(inputs)); }, kept, inputs);
    return std::move(*result);
  }
}

/// The same for `function(a, b, ...)`. A module, which cannot be copied, is called where it is.
template <class Function, std::same_as<Tensor>... Inputs>
requires std::invocable<const Function&, const Inputs&...>
auto checkpoint_activations(const Function& function, const Inputs&... inputs) {
  if constexpr (std::derived_from<Function, nn::Module>) {
    return checkpoint_activations(std::cref(function), inputs...);
  } else {
    const auto unpacking = [kept = std::decay_t<const Function&>(function)](const std::vector<Tensor>& list) {
      return [&]<std::size_t... i>(std::index_sequence<i...>) { return kept(list[i]...); }
      (std::index_sequence_for<Inputs...>());
    };
    return checkpoint_activations(unpacking, std::vector<Tensor>{inputs...});
  }
}

/// Runs the layers in `segments` runs of one length, of which the last takes the rest. All but the last,
/// whose activations backward needs first, go through `checkpoint_activations`.
KILN_API Tensor checkpoint_sequential(const nn::Sequential& layers, std::int64_t segments,
                                      const Tensor& input);

}  // namespace kiln
