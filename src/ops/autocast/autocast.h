#pragma once

// Note [Autocast]: an operation that is on a list in lists.cpp begins with
//
//     const Autocast cast(op, a, b);
//
// and then uses `cast(a)` and `cast(b)`. While `cast` lives autocast is off, so the operations that this one
// is composed of keep their dtypes. One that is on no list, but uses a listed one, begins with `NoAutocast`.

#include <optional>
#include <vector>

#include "core/errors.h"
#include "kiln/tensor.h"
#include "ops/autocast/guard.h"

namespace kiln::ops {

class Autocast {
 public:
  /// The tensors may be undefined. They choose the device's list and, for some rules, the dtype.
  template <class... Tensors>
  explicit Autocast(OpName op, const Tensors&... tensors) {
    if (autocast::may_be_on()) enter(op, {&tensors...});
  }
  Autocast(OpName op, List<Operand> operands);
  ~Autocast() {
    if (entered_ != nullptr) leave();
  }
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;

  /// The tensor itself or its cast, which lives as long as this object.
  const Tensor& operator()(const Tensor& tensor) const {
    return entered_ != nullptr ? converted(tensor) : tensor;
  }
  List<Operand> operator()(List<Operand> operands) const {
    return entered_ != nullptr ? converted(operands) : operands;
  }
  std::vector<Tensor> each(TensorList tensors) const;
  /// What the tensor would be cast to, or nothing if it stays. A dtype that the caller `asked` for wins.
  std::optional<DType> dtype(const Tensor& input, std::optional<DType> asked = {}) const {
    return entered_ == nullptr || asked ? asked : target_of(input);
  }

 private:
  struct Entered;

  void enter(OpName op, List<const Tensor*> tensors);
  void leave() noexcept;
  std::optional<DType> target_of(const Tensor& tensor) const;
  const Tensor& converted(const Tensor& tensor) const;
  List<Operand> converted(List<Operand> operands) const;

  /// Null while autocast is off.
  Entered* entered_ = nullptr;
};

/// Turns autocast off while it lives.
class NoAutocast : Autocast {
 public:
  NoAutocast() : Autocast(OpName()) {}
};

}  // namespace kiln::ops
