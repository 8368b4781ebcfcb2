// Einstein's notation, and the other ways to write a contraction.

#include <algorithm>
#include <array>
#include <string>

#include "core/promotion.h"
#include "kiln/matmul.h"
#include "ops/autocast/autocast.h"
#include "ops/matmul/contraction.h"
#include "ops/matmul/product.h"

namespace kiln {
namespace {

constexpr OpName einsum_op = "einsum";
/// A letter's label is its position here, which is also its order in an output that is left out.
constexpr std::string_view subscript_letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
static_assert(subscript_letters.size() + max_rank <= ops::label_count);

std::string describe_label(std::int64_t label) {
  return label < std::ssize(subscript_letters) ? fmt::format("subscript {}", subscript_letters[label])
                                               : "the ellipsis";
}

/// What is written for one operand, or for the output.
struct Subscripts {
  explicit Subscripts(std::string_view text) {
    for (std::size_t i = 0; i < text.size(); ++i) {
      if (text[i] == ' ') continue;
      if (!ellipsis && text.substr(i).starts_with("...")) {
        ellipsis = letters.size();
        i += 2;
        continue;
      }
      const std::size_t label = subscript_letters.find(text[i]);
      if (label == std::string_view::npos)
        fail(einsum_op, "subscripts must be letters and at most one '...', got '{}'", text);
      if (letters.size() == max_rank) fail(einsum_op, "'{}' has more than {} subscripts", text, max_rank);
      letters.push_back(static_cast<std::int64_t>(label));
    }
  }

  /// An ellipsis stands for `count` dimensions. They take the last labels, so that they align as in
  /// broadcasting.
  Dims labels(int count) const {
    Dims all = letters;
    for (int i = 1; ellipsis && i <= count; ++i) all.insert(*ellipsis, ops::label_count - i);
    return all;
  }

  Dims letters;
  /// How many letters come before it.
  std::optional<int> ellipsis;
};

class Equation {
 public:
  void add_operand(std::string_view text, const Tensor& operand) {
    const Subscripts subscripts(text);
    const Dims& shape = impl(operand, einsum_op).shape;
    const int unnamed = shape.size() - subscripts.letters.size();
    if (unnamed < 0 || (unnamed > 0 && !subscripts.ellipsis))
      fail(einsum_op, "the subscripts '{}' do not fit operand {}, which has shape {}", text, terms.size(),
           shape);
    ellipsis_rank_ = std::max(ellipsis_rank_, unnamed);
    const Dims labels = subscripts.labels(unnamed);
    for (int d = 0; d < shape.size(); ++d) {
      if (shape[d] != shape[std::find(labels.begin(), labels.end(), labels[d]) - labels.begin()]) {
        fail(einsum_op, "{} is repeated in operand {} for different sizes of shape {}",
             describe_label(labels[d]), terms.size(), shape);
      }
      Label& label = labels_[labels[d]];
      ++label.uses;
      if (shape[d] == 1) continue;
      if (label.size != 1 && label.size != shape[d]) {
        fail(einsum_op, "{} has size {} in operand {} (shape {}), but size {} in an earlier one",
             describe_label(labels[d]), shape[d], terms.size(), shape, label.size);
      }
      label.size = shape[d];
    }
    terms.push_back({operand, labels});
  }

  Dims output(std::string_view text) const {
    const Dims labels = Subscripts(text).labels(ellipsis_rank_);
    for (const std::int64_t label : labels) {
      if (labels_[label].uses == 0)
        fail(einsum_op, "{} of the output is in no operand", describe_label(label));
      if (std::count(labels.begin(), labels.end(), label) > 1)
        fail(einsum_op, "{} is in the output '{}' more than once", describe_label(label), text);
    }
    return labels;
  }

  /// The ellipsis, and then the letters that were used once.
  Dims implied_output() const {
    std::string text = "...";
    for (std::size_t label = 0; label < subscript_letters.size(); ++label) {
      if (labels_[label].uses == 1) text += subscript_letters[label];
    }
    return output(text);
  }

  std::vector<ops::LabelledTensor> terms;

 private:
  struct Label {
    std::int64_t uses = 0;
    std::int64_t size = 1;
  };

  std::array<Label, ops::label_count> labels_{};
  int ellipsis_rank_ = 0;
};

Dims consecutive(std::int64_t first, std::int64_t count) {
  Dims numbers;
  for (std::int64_t i = 0; i < count; ++i) numbers.push_back(first + i);
  return numbers;
}

/// Whether two of the terms share a label that is summed over.
bool has_product(const std::vector<ops::LabelledTensor>& terms, const Dims& output) {
  const auto has = [](const Dims& labels, std::int64_t label) {
    return std::find(labels.begin(), labels.end(), label) != labels.end();
  };
  for (auto term = terms.begin(); term != terms.end(); ++term) {
    for (const std::int64_t label : term->labels) {
      const auto shares = [&](const ops::LabelledTensor& other) { return has(other.labels, label); };
      if (!has(output, label) && std::any_of(terms.begin(), term, shares)) return true;
    }
  }
  return false;
}

}  // namespace

Tensor einsum(std::string_view equation, TensorList operands, List<std::int64_t> path) {
  const std::size_t arrow = equation.find("->");
  std::string_view rest = equation.substr(0, arrow);
  const std::int64_t count = std::count(rest.begin(), rest.end(), ',') + 1;
  if (count != std::ssize(operands))
    fail(einsum_op, "the equation '{}' is for {} operands, got {}", equation, count, operands.size());
  Equation parsed;
  for (const Tensor& operand : operands) {
    const std::size_t comma = rest.find(',');
    parsed.add_operand(rest.substr(0, comma), operand);
    if (comma != std::string_view::npos) rest.remove_prefix(comma + 1);
  }
  const Dims output =
      arrow == std::string_view::npos ? parsed.implied_output() : parsed.output(equation.substr(arrow + 2));
  // On the CPU, PyTorch's autocast reaches only the products that einsum is made of.
  const ops::Autocast cast(has_product(parsed.terms, output) ? "bmm" : einsum_op, operands[0]);
  for (ops::LabelledTensor& term : parsed.terms) term.tensor = cast(term.tensor);
  return ops::contract(einsum_op, std::move(parsed.terms), output, path);
}

Tensor tensordot(const Tensor& a, const Tensor& b, std::int64_t dims) {
  constexpr OpName op = "tensordot";
  if (dims < 0 || dims > std::min(impl(a, op).rank(), impl(b, op).rank()))
    fail(op, "cannot sum over {} dimensions of shapes {} and {}", dims, a.shape(), impl(b, op).shape);
  return tensordot(a, b, consecutive(a.dim() - dims, dims), consecutive(0, dims));
}

Tensor tensordot(const Tensor& a, const Tensor& b, const Dims& dims_a, const Dims& dims_b) {
  constexpr OpName op = "tensordot";
  const TensorImpl& first = impl(a, op);
  const TensorImpl& second = impl(b, op);
  const ops::Autocast cast(first.rank() + second.rank() == 2 * dims_a.size() ? "dot" : op, a, b);
  if (cast.dtype(a) || cast.dtype(b)) return tensordot(cast(a), cast(b), dims_a, dims_b);
  ops::check_alike(op, first, second);
  if (dims_a.size() != dims_b.size() || dims_a.size() > std::min(first.rank(), second.rank()))
    fail(op, "cannot pair dimensions {} of shape {} with {} of shape {}", dims_a, first.shape, dims_b,
         second.shape);
  const DimMask summed_a = dim_mask(op, dims_a, first.rank());
  const DimMask summed_b = dim_mask(op, dims_b, second.rank());
  Dims labels_b = consecutive(first.rank(), second.rank());
  for (int i = 0; i < dims_a.size(); ++i) {
    const int x = wrap_dim(op, dims_a[i], first.rank());
    const int y = wrap_dim(op, dims_b[i], second.rank());
    if (first.shape[x] != second.shape[y] && first.shape[x] != 1 && second.shape[y] != 1)
      fail(op, "dimension {} of shape {} does not match dimension {} of shape {}", x, first.shape, y,
           second.shape);
    labels_b[y] = x;
  }
  Dims output;
  for (int d = 0; d < first.rank() + second.rank(); ++d) {
    if (!has_dim(summed_a | summed_b << first.rank(), d)) output.push_back(d);
  }
  return ops::contract(op, {{a, consecutive(0, first.rank())}, {b, labels_b}}, output).to(first.dtype);
}

Tensor nn::functional::bilinear(const Tensor& input1, const Tensor& input2, const Tensor& weight,
                                const Tensor& bias) {
  constexpr OpName op = "bilinear";
  const ops::Autocast cast(op, input1, input2, weight, bias);
  if (cast.dtype(input1) || cast.dtype(input2) || cast.dtype(weight) || cast.dtype(bias))
    return bilinear(cast(input1), cast(input2), cast(weight), cast(bias));
  const TensorImpl& forms = impl(weight, op);
  const Dims& left = impl(input1, op).shape;
  const Dims& right = impl(input2, op).shape;
  if (forms.rank() != 3 || left.empty() || left.size() != right.size() ||
      !std::equal(left.begin(), left.end() - 1, right.begin()) || left.back() != forms.shape[1] ||
      right.back() != forms.shape[2]) {
    fail(op, "expected shapes [..., A], [..., B] and [N, A, B], got {}, {} and {}", left, right, forms.shape);
  }
  if (bias.defined() && bias.shape() != Dims(forms.shape[0]))
    fail(op, "a weight of shape {} needs a bias of shape [{}], got {}", forms.shape, forms.shape[0],
         bias.shape());
  for (const Tensor* other : {&input1, &input2, &bias}) {
    if (other->defined()) ops::check_alike(op, forms, impl(*other));
  }
  const DType wide = compute_dtype(forms.dtype);
  const Tensor result = einsum("...a,nab,...b->...n", {input1.to(wide), weight.to(wide), input2.to(wide)});
  return (bias.defined() ? result.add(bias) : result).to(forms.dtype);
}

}  // namespace kiln
