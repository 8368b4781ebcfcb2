#pragma once

// The parts of a transformer besides attention and its large products.

#include "case.h"

/// The gradient of the first input, with those of the others made too. Forward runs only once.
inline Work backward_of(const Tensor& result, const std::vector<Tensor>& inputs) {
  const Tensor grad = input(result.shape(), 509).to(result.dtype());
  return [=] { return kiln::autograd::grad({result}, inputs, {grad}, true)[0]; };
}

inline std::vector<Case> layer_cases(std::int64_t side) {
  // A matrix's elements in rows of 1,024 at the full size.
  const std::int64_t width = side / 8;
  const auto rows = [=](kiln::DType dtype = kiln::float32) { return input({8 * side, width}).to(dtype); };
  const auto weight = [=](kiln::DType dtype = kiln::float32) { return input({width}, 251).to(dtype); };
  const auto places = [](std::int64_t count, std::int64_t limit) {
    return kiln::arange(count).mul(37).remainder(limit);
  };
  constexpr kiln::DType half = kiln::bfloat16;
  return {
      {"rows", "softmax", 2, [=]() -> Work { return [x = rows()] { return x.softmax(1); }; }},
      {"rows", "bfloat16 softmax", 1, [=]() -> Work { return [x = rows(half)] { return x.softmax(1); }; }},
      {"rows", "log softmax", 2, [=]() -> Work { return [x = rows()] { return x.log_softmax(1); }; }},
      {"rows", "layer norm", 2,
       [=]() -> Work { return [=, x = rows(), w = weight()] { return kiln::layer_norm(x, width, w, w); }; }},
      {"rows", "bfloat16 layer norm", 1,
       [=]() -> Work {
         return [=, x = rows(half), w = weight(half)] { return kiln::layer_norm(x, width, w, w); };
       }},
      {"rows", "RMS norm", 2,
       [=]() -> Work { return [=, x = rows(), w = weight()] { return kiln::rms_norm(x, width, w); }; }},
      {"rows", "cross entropy", 1,
       [=]() -> Work {
         return [x = input({side / 4, 4 * side}), classes = places(side / 4, 4 * side)] {
           return kiln::cross_entropy(x, classes);
         };
       }},
      {"rows", "softmax backward", 3,
       [=] {
         const Tensor x = rows().requires_grad_();
         return backward_of(x.softmax(1), {x});
       }},
      {"rows", "layer norm backward", 3,
       [=] {
         const std::vector<Tensor> in{rows().requires_grad_(), weight().requires_grad_(),
                                      weight().requires_grad_()};
         return backward_of(kiln::layer_norm(in[0], width, in[1], in[2]), in);
       }},
      {"rows", "RMS norm backward", 3,
       [=] {
         const std::vector<Tensor> in{rows().requires_grad_(), weight().requires_grad_()};
         return backward_of(kiln::rms_norm(in[0], width, in[1]), in);
       }},
      {"rows", "cross entropy backward", 2,
       [=] {
         const Tensor x = input({side / 4, 4 * side}).requires_grad_();
         return backward_of(kiln::cross_entropy(x, places(side / 4, 4 * side)), {x});
       }},

      {"layers", "softmax of one long row", 1,
       [=]() -> Work {
         return [x = input({1, 18 * side})] { return x.softmax(1); };
       }},
      {"layers", "top 50 of long rows", 1,
       [=]() -> Work {
         return [x = input({8, 18 * side}, 100003)] { return x.topk(50).values; };
       }},
      {"layers", "cat of 32", 2,
       [=]() -> Work { return [parts = rows().chunk(32)] { return kiln::cat(parts, 1); }; }},
      {"layers", "bfloat16 index_add_", 1,
       [=]() -> Work {
         return [table = rows(half), index = places(width, 8 * side),
                 source = input({width, width}).to(half)] { return table.index_add_(0, index, source); };
       }},
      {"layers", "bfloat16 embedding backward", 1,
       [=] {
         const Tensor table = rows(half).requires_grad_();
         return backward_of(kiln::embedding(places(width, 8 * side), table), {table});
       }},
      {"layers", "product of transposed heads", 1,
       [=]() -> Work {
         return [heads = input({8, side / 16, 12, 64}).transpose(1, 2)] {
           return heads.matmul(heads.transpose(2, 3));
         };
       }},
  };
}
