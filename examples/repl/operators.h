#pragma once

// Python's operators and protocols. Those on tensors go to the binding of PyTorch's name for them.

#include <cstddef>
#include <string_view>
#include <vector>

#include "value.h"

namespace kiln::repl {

Value unary_operation(Interpreter& interpreter, std::string_view symbol, const Value& operand);
/// Arithmetic, bitwise and comparison operators, `is` and `in`.
Value binary_operation(Interpreter& interpreter, std::string_view symbol, const Value& left,
                       const Value& right);
/// `left symbol= right`: changes a tensor or a list in place.
Value augmented_operation(Interpreter& interpreter, std::string_view symbol, const Value& left,
                          const Value& right);
/// An arithmetic or bitwise operator on two numbers.
Value number_operation(std::string_view symbol, const Value& left, const Value& right);
/// -1, 0 or 1, exactly even between an integer and a float; NaN if either is NaN.
double compare_numbers(const Value& left, const Value& right);

/// Equality as containers see it: the same value is equal to itself, even a NaN or a tensor.
bool items_match(Interpreter& interpreter, const Value& left, const Value& right);
/// Adds what a loop over `iterable` would see.
void extend_list(const Value& list, const Value& iterable);

bool is_true(const Value& value);
std::size_t length(const Value& value);
/// What a `for` loop would see.
std::vector<Value> iterate(const Value& value);
/// An int, or the int in a one-element integer tensor; None for anything else.
Value as_integer(const Value& value);
/// Refuses to build a sequence that would exhaust memory.
void check_sequence_length(Int count);

Value get_item(const Value& object, const Value& index);
void delete_item(const Value& object, const Value& index);
void set_item(const Value& object, const Value& index, const Value& item);
/// `torch.tensor(data)`, where the data is a number, a tensor or nested sequences of them.
Tensor make_tensor(const Value& data, TensorOptions options);

}  // namespace kiln::repl
