#pragma once

// Several elementwise operations and reductions in few kernels, mostly one:
//
//     auto gelu = kiln::fuse([](auto x) { return 0.5 * x * (1 + erf(x * 0.7071067811865476)); });
//     Tensor y = gelu(a);

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "kiln/symbol.h"

namespace kiln {

/// The arguments of a fused function. It may capture any number of tensors besides.
inline constexpr int max_fused_inputs = 64;

/// A fused function whose number of arguments is known only at run time. `fuse` is the easier way to one.
/// Copies share the function, and threads may call it side by side.
class KILN_API FusedFunction {
 public:
  using Body = std::function<std::vector<Symbol>(const std::vector<Symbol>&)>;

  /// Traces the body, once.
  FusedFunction(int arity, const Body& body);

  /// Arguments are tensors, which broadcast, or numbers, which are launch arguments and compile nothing new.
  std::vector<Tensor> operator()(List<Operand> arguments) const;
  /// Writes each result to an existing tensor of its shape, by the rules of any in-place operation. A
  /// destination may be one of the inputs, and the function sees the values from before the call.
  void into(TensorList destinations, List<Operand> arguments) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

/// What `fuse` returns. `Result` is `Tensor`, or an array of them for a lambda that returns several values.
template <class Result, std::size_t Arity>
class Fused {
 public:
  explicit Fused(FusedFunction function) : function_(std::move(function)) {}

  template <std::convertible_to<Operand>... Arguments>
  requires(sizeof...(Arguments) == Arity) Result operator()(const Arguments&... arguments) const {
    std::vector<Tensor> tensors = function_({Operand(arguments)...});
    Result result;
    if constexpr (std::is_same_v<Result, Tensor>) {
      result = std::move(tensors[0]);
    } else {
      for (std::size_t i = 0; i < result.size(); ++i) result[i] = std::move(tensors[i]);
    }
    return result;
  }

  /// `f.into(x, x, y)`, or `f.into({a, b}, x, y)` for two results. See `FusedFunction::into`.
  template <std::convertible_to<Operand>... Arguments>
  requires(sizeof...(Arguments) == Arity) Result
      into(const Result& destination, const Arguments&... arguments)
  const {
    if constexpr (std::is_same_v<Result, Tensor>) {
      function_.into({destination}, {Operand(arguments)...});
    } else {
      function_.into(std::span<const Tensor>(destination), {Operand(arguments)...});
    }
    return destination;
  }

 private:
  FusedFunction function_;
};

namespace detail {

template <std::size_t>
using SymbolAt = const Symbol&;

template <class Lambda, std::size_t... I>
auto fuse(Lambda& lambda, std::index_sequence<I...> /*arguments*/) {
  constexpr std::size_t arity = sizeof...(I);
  if constexpr (!std::is_invocable_v<Lambda&, SymbolAt<I>...>) {
    static_assert(arity < max_fused_inputs,
                  "fuse needs a lambda of 1 to 64 parameters, each auto or kiln::Symbol");
    if constexpr (arity < max_fused_inputs)
      return detail::fuse(lambda, std::make_index_sequence<arity + 1>{});
  } else if constexpr (std::is_convertible_v<std::invoke_result_t<Lambda&, SymbolAt<I>...>, Symbol>) {
    return Fused<Tensor, arity>(FusedFunction(
        arity, [&](const std::vector<Symbol>& in) { return std::vector<Symbol>{lambda(in[I]...)}; }));
  } else {
    constexpr std::size_t count = std::tuple_size_v<std::invoke_result_t<Lambda&, SymbolAt<I>...>>;
    return Fused<std::array<Tensor, count>, arity>(FusedFunction(arity, [&](const std::vector<Symbol>& in) {
      return std::apply([](const auto&... out) { return std::vector<Symbol>{Symbol(out)...}; },
                        lambda(in[I]...));
    }));
  }
}

}  // namespace detail

/// Traces the lambda once, with a `Symbol` for each parameter. It returns one value, or a tuple, pair or
/// array of them. docs/fusion.md says how many kernels the function and its derivative take.
template <class Lambda>
auto fuse(Lambda lambda) {
  return detail::fuse(lambda, std::make_index_sequence<1>{});
}

}  // namespace kiln
