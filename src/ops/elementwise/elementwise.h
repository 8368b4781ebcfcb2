#pragma once

// What an elementwise operation is. From one such definition come both back ends' kernels for every shape
// class, the in-place form, the backward kernel, its use in `fuse`, and its name in the REPL.

#include <atomic>
#include <optional>
#include <span>
#include <tuple>
#include <utility>

#include "core/errors.h"
#include "core/promotion.h"
#include "kiln/tensor.h"
#include "launch/definition.h"

namespace kiln::ops {

using jit::Expr;
using jit::Exprs;

inline constexpr int max_arity = 5;

enum class Promotion : std::uint8_t {
  common,        // the operands' promoted dtype
  to_float,      // the same, with float32 for integers and bools
  bool_to_int,   // the same, with int64 for bools
  compare,       // compared in the promoted dtype; the result is bool
  compare_real,  // the same, with float64 for integers and bools
  logical,       // each operand counts as "not zero"; the result is bool
  first,         // the first operand's dtype
};

/// The promoted dtypes that an operation takes.
enum class Accepts : std::uint8_t { all, numbers, floats, integers, integers_and_bool };

/// A lambda without captures that takes one `Expr` for each operand.
template <class Result>
class Formula {
 public:
  constexpr Formula() = default;
  template <class Lambda>
  constexpr Formula(Lambda /*lambda*/) : arity_(arity_of(&Lambda::operator())), call_(&call<Lambda>) {}

  constexpr int arity() const { return arity_; }
  constexpr bool defined() const { return arity_ != 0; }
  Result operator()(const Exprs& arguments) const { return call_(arguments); }

 private:
  template <class Lambda, class Returned, class... Arguments>
  static constexpr int arity_of(Returned (Lambda::* /*method*/)(Arguments...) const) {
    return sizeof...(Arguments);
  }

  template <class Lambda>
  static Result call(const Exprs& arguments) {
    return [&]<std::size_t... I>(std::index_sequence<I...>) { return Result{Lambda{}(arguments.at(I)...)}; }
    (std::make_index_sequence<arity_of(&Lambda::operator())>{});
  }

  int arity_ = 0;
  Result (*call_)(const Exprs&) = nullptr;
};

/// A formula's parameter.
using X = const Expr&;

/// What an operation's check sees of one use, eager or fused.
class Given {
 public:
  Given(OpName operation, std::span<const OperandType> operands, DType dtype)
      : name(operation), types(operands), promoted(dtype) {}
  virtual ~Given() = default;

  /// Nothing if the operand is a tensor.
  virtual std::optional<Scalar> number(int operand) const = 0;
  /// Nothing if the operand is a number, or a value within a fused function.
  virtual std::optional<Dims> shape(int /*operand*/) const { return std::nullopt; }

  /// Refuses the operand if it is a number that the dtype cannot hold.
  void require_fit(int operand, DType dtype) const;
  /// Refuses the operand if it is a tensor whose dtype is not the first operand's.
  void require_input_dtype(int operand, std::string_view parameter) const;

  OpName name;
  std::span<const OperandType> types;
  DType promoted;
};

/// The check of an operation that stores or compares its numbers as they are.
void require_numbers_fit(const Given& given);

void build_forward(launch::RecipeBuilder& builder, const void* operation);
void build_backward(launch::RecipeBuilder& builder, const void* operation);

struct Elementwise {
  std::string_view name;
  /// Tells apart the operations that share a name; see `launch::Definition`, for `shortcut` too.
  std::string_view part{};
  std::string_view shortcut{};
  /// PyTorch's names for the operands, separated by spaces; "input" and "input other" need not be given.
  std::string_view parameters{};
  Promotion promotion = Promotion::common;
  Accepts accepts = Accepts::all;
  /// The operand that is a bool condition, if any.
  int condition = -1;
  /// How many operands at the end are numbers that have no say in promotion, such as `alpha`.
  int coefficients = 0;
  /// For integer tensors, a float coefficient is truncated where it would be refused.
  bool truncates_coefficients = false;
  /// Half types compute in float32. This first rounds every operand to the half type, as a comparison must.
  bool rounds_operands = promotion == Promotion::compare;
  /// What else the operation refuses. Eager calls and `fuse` both run this, so make no such check elsewhere.
  void (*check)(const Given&) = nullptr;
  Formula<Expr> formula;
  /// Takes the result's gradient, the operands and the result, and gives a gradient for each operand that has
  /// one. What it does not use is not saved. Without a derivative, gradients are zero.
  Formula<Exprs> derivative{};

  launch::Definition forward{
      .name = name, .part = part, .build = build_forward, .data = this, .shortcut = shortcut};
  launch::Definition backward{.name = name,
                              .part = part,
                              .build = build_backward,
                              .data = this,
                              .shortcut = shortcut,
                              .is_backward = true};
  /// What the derivative uses, worked out at first need.
  mutable std::atomic<std::uint64_t> derivative_uses{0};

  constexpr int arity() const { return formula.arity(); }
};

struct ResolvedTypes {
  DType promoted;
  DType result;
};

/// Promotes, and refuses dtypes that the operation does not take. `name` is for errors.
ResolvedTypes resolve_types(const Elementwise& op, OpName name, std::span<const OperandType> operands);
/// The operands as the formula gets them.
Exprs convert_operands(const Elementwise& op, DType promoted, Exprs operands);
/// A gradient for each converted operand; undefined for a condition or a coefficient.
Exprs differentiate(const Elementwise& op, const Expr& grad, const Exprs& operands, const Expr& result);

OperandType type_of(OpName op, const Operand& operand);

/// `name` is for errors and the gradient's node.
Tensor apply(const Elementwise& op, OpName name, List<Operand> operands);
inline Tensor apply(const Elementwise& op, List<Operand> operands) {
  return ops::apply(op, op.name, operands);
}
/// Writes to the first operand. `name` ends in an underscore.
Tensor apply_in_place(const Elementwise& op, OpName name, List<Operand> operands);
/// Either of the two, as the name says.
inline Tensor apply_as(const Elementwise& op, OpName name, List<Operand> operands) {
  return name.ends_with('_') ? apply_in_place(op, name, operands) : ops::apply(op, name, operands);
}

/// Every elementwise operation is listed in one of these, at namespace scope in its file.
struct Listing {
  using Function = Tensor (*)(List<Operand>);

  /// Operations with options, which `kiln::call` does not offer.
  Listing(std::initializer_list<const Elementwise*> operations);
  /// One that `kiln::call` offers. `in_place` may be null.
  Listing(const Elementwise& op, Function function, Function in_place);
};

/// The listed operation whose forward definition has that full name, shortcuts aside; or null.
const Elementwise* find_elementwise(std::string_view full_name);

template <const Elementwise& Op>
Tensor apply_listed(List<Operand> operands) {
  return apply(Op, operands);
}

}  // namespace kiln::ops

// The forwarders of the operation `ops::NAME_op`, and its listing. Use them in namespace kiln.
#define KILN_LIST(name, in_place) \
  static const ops::Listing name##_listing(ops::name##_op, ops::apply_listed<ops::name##_op>, in_place);
#define KILN_IN_PLACE(name) \
  [](List<Operand> operands) { return ops::apply_in_place(ops::name##_op, #name "_", operands); }

#define KILN_UNARY_FUNCTIONS(name)                                                 \
  Tensor name(const Tensor& input) { return ops::apply(ops::name##_op, {input}); } \
  Tensor Tensor::name() const { return kiln::name(*this); }
#define KILN_UNARY(name)                                                                             \
  KILN_UNARY_FUNCTIONS(name)                                                                         \
  Tensor Tensor::name##_() const { return ops::apply_in_place(ops::name##_op, #name "_", {*this}); } \
  KILN_LIST(name, KILN_IN_PLACE(name))

#define KILN_BINARY_FUNCTIONS(name)                         \
  Tensor name(const Operand& input, const Operand& other) { \
    return ops::apply(ops::name##_op, {input, other});      \
  }                                                         \
  Tensor Tensor::name(const Operand& other) const { return kiln::name(*this, other); }
#define KILN_BINARY(name)                                                  \
  KILN_BINARY_FUNCTIONS(name)                                              \
  Tensor Tensor::name##_(const Operand& other) const {                     \
    return ops::apply_in_place(ops::name##_op, #name "_", {*this, other}); \
  }                                                                        \
  KILN_LIST(name, KILN_IN_PLACE(name))
