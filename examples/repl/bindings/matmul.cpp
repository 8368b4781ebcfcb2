#include <kiln/matmul.h>

#include "binding.h"

namespace kiln::repl {
namespace {

const Family products{
    {"matmul(input, other)", function | method,
     [](const Invocation& a) { return a.input().matmul(a.tensor("other")); }},
    {"mm(input, mat2)", function | method,
     [](const Invocation& a) { return a.input().mm(a.tensor("mat2")); }},
    {"bmm(input, mat2)", function | method,
     [](const Invocation& a) { return a.input().bmm(a.tensor("mat2")); }},
    {"addmm(input, mat1, mat2, *, beta=1, alpha=1)", function | method | in_place,
     [](const Invocation& a) {
       const AddmmOptions options{.beta = a.scalar("beta"), .alpha = a.scalar("alpha")};
       const auto add = a.in_place() ? &Tensor::addmm_ : &Tensor::addmm;
       return (a.input().*add)(a.tensor("mat1"), a.tensor("mat2"), options);
     }},
    {"dot(input, tensor)", function | method,
     [](const Invocation& a) { return a.input().dot(a.tensor("tensor")); }},
    {"outer(input, vec2)", function | method,
     [](const Invocation& a) { return a.input().outer(a.tensor("vec2")); }},
    {"linear(input, weight, bias=None)", functional,
     [](const Invocation& a) { return linear(a.input(), a.tensor("weight"), a.optional_tensor("bias")); }},
};

}  // namespace
}  // namespace kiln::repl
