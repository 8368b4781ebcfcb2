// Products of matrices and vectors.

#include "kiln/matmul.h"
#include "table/entries/families.h"

namespace kiln::table {
namespace {

constexpr Entry products_list[] = {
    {"matmul(input, other)", function | method,
     [](const Args& a) { return a.input().matmul(a.tensor("other")); }, "other=float[4,3]"},
    {"mm(input, mat2)", function | method, [](const Args& a) { return a.input().mm(a.tensor("mat2")); },
     "mat2=float[4,3]"},
    {"bmm(input, mat2)", function | method, [](const Args& a) { return a.input().bmm(a.tensor("mat2")); },
     "input=float[n,2,4], mat2=float[n,4,3]"},
    {"addmm(input, mat1, mat2, *, beta=1, alpha=1)", function | method | in_place,
     [](const Args& a) {
       const AddmmOptions options{.beta = a.scalar("beta"), .alpha = a.scalar("alpha")};
       const auto add = a.in_place() ? &Tensor::addmm_ : &Tensor::addmm;
       return (a.input().*add)(a.tensor("mat1"), a.tensor("mat2"), options);
     },
     "input=float[n,3], mat2=float[4,3]"},
    {"dot(input, tensor)", function | method, [](const Args& a) { return a.input().dot(a.tensor("tensor")); },
     "input=float[n], tensor=float[n]"},
    {"outer(input, vec2)", function | method, [](const Args& a) { return a.input().outer(a.tensor("vec2")); },
     "input=float[n], vec2=float[4]"},
    {"linear(input, weight, bias=None)", functional,
     [](const Args& a) { return linear(a.input(), a.tensor("weight"), a.optional_tensor("bias")); },
     "weight=float[3,4], bias=float[3]"},
};

}  // namespace

std::span<const Entry> products_entries() { return products_list; }

}  // namespace kiln::table
