#include "ops/matmul/contraction.h"

#include <algorithm>
#include <bitset>

#include "core/promotion.h"
#include "ops/matmul/product.h"

namespace kiln::ops {
namespace {

using LabelSet = std::bitset<label_count>;

LabelSet set_of(const Dims& labels) {
  LabelSet set;
  for (const std::int64_t label : labels) set.set(label);
  return set;
}

std::int64_t dim_labelled(const LabelledTensor& term, std::int64_t label) {
  return std::find(term.labels.begin(), term.labels.end(), label) - term.labels.begin();
}

/// Those of the labels that are in the set, in their order.
Dims labels_in(const Dims& labels, const LabelSet& set) {
  Dims kept;
  for (const std::int64_t label : labels) {
    if (set[label]) kept.push_back(label);
  }
  return kept;
}

Dims concatenated(Dims first, const Dims& second) {
  for (const std::int64_t item : second) first.push_back(item);
  return first;
}

Dims dims_labelled(const LabelledTensor& term, const Dims& labels) {
  Dims dims;
  for (const std::int64_t label : labels) dims.push_back(dim_labelled(term, label));
  return dims;
}

Dims sizes_labelled(const LabelledTensor& term, const Dims& labels) {
  Dims sizes;
  for (const std::int64_t dim : dims_labelled(term, labels)) sizes.push_back(term.tensor.size(dim));
  return sizes;
}

/// A view with these labels, which has size 1 for those that the term lacks.
Tensor arranged(const LabelledTensor& term, const Dims& labels) {
  const LabelSet own = set_of(term.labels);
  Tensor view = term.tensor.permute(dims_labelled(term, labels_in(labels, own)));
  for (int d = 0; d < labels.size(); ++d) {
    if (!own[labels[d]]) view = view.unsqueeze(d);
  }
  return view;
}

/// Leaves each label once, and drops the dimensions that only broadcast to a size of `sized`.
void simplify(LabelledTensor& term, const LabelSet& sized) {
  for (int d = term.labels.size() - 1; d >= 0; --d) {
    const std::int64_t first = dim_labelled(term, term.labels[d]);
    if (first != d) {
      term.tensor = term.tensor.diagonal(0, first, d).movedim(-1, first);
    } else if (term.tensor.size(d) == 1 && sized[term.labels[d]]) {
      term.tensor = term.tensor.squeeze(d);
    } else {
      continue;
    }
    term.labels.erase(d);
  }
}

void sum_all_but(LabelledTensor& term, const LabelSet& kept) {
  const Dims dims = dims_labelled(term, labels_in(term.labels, ~kept));
  if (dims.empty()) return;
  term.tensor = term.tensor.sum(dims);
  term.labels = labels_in(term.labels, kept);
}

/// One batched matrix product; or, with nothing to sum over, an elementwise one.
LabelledTensor contract_pair(OpName op, LabelledTensor a, LabelledTensor b, const LabelSet& kept) {
  const bool had_one_dtype = a.tensor.dtype() == b.tensor.dtype();
  const LabelSet shared = set_of(a.labels) & set_of(b.labels);
  sum_all_but(a, kept | shared);
  sum_all_but(b, kept | shared);
  const Dims batch = labels_in(a.labels, shared & kept);
  const Dims rows = labels_in(a.labels, ~shared);
  const Dims columns = labels_in(b.labels, ~shared);
  const Dims inner = labels_in(a.labels, ~kept);
  const Dims labels = concatenated(concatenated(batch, rows), columns);
  const Dims shape = concatenated(sizes_labelled(a, concatenated(batch, rows)), sizes_labelled(b, columns));
  checked_numel(op, shape);
  if (inner.empty()) return {arranged(a, labels).mul(arranged(b, labels)), labels};

  // The product follows any strides of the batch, so merging its dimensions would only risk a copy.
  Dims batch_shape = sizes_labelled(a, batch);
  if (batch.size() + 2 > max_rank) batch_shape = product(batch_shape);
  // A sum of integers is int64.
  const bool was_widened = had_one_dtype && a.tensor.dtype() != b.tensor.dtype();
  const auto matrices = [&](const LabelledTensor& term, const Dims& down, const Dims& across) {
    const Dims sizes{product(sizes_labelled(term, down)), product(sizes_labelled(term, across))};
    const Tensor view = arranged(term, concatenated(concatenated(batch, down), across));
    return (was_widened ? view.to(int64) : view).reshape(concatenated(batch_shape, sizes));
  };
  return {matrix_product(op, matrices(a, rows, inner), matrices(b, inner, columns)).view(shape), labels};
}

LabelSet labels_of_all(const std::vector<LabelledTensor>& terms, const Dims& output) {
  LabelSet set = set_of(output);
  for (const LabelledTensor& term : terms) set |= set_of(term.labels);
  return set;
}

/// Whether the result takes a single product or a single sum.
bool is_one_step(const std::vector<LabelledTensor>& terms, const Dims& output) {
  if (terms.size() != 2) return terms.size() == 1;
  return ((set_of(terms[0].labels) ^ set_of(terms[1].labels)) & ~set_of(output)).none();
}

/// From left to right, but an outer product waits while another term shares a label with the first. Sizes
/// have no say, so the same kernels serve every shape.
std::int64_t partner_of_first(const std::vector<LabelledTensor>& terms) {
  const LabelSet own = set_of(terms[0].labels);
  const auto found = std::find_if(terms.begin() + 1, terms.end(), [&](const LabelledTensor& term) {
    return (set_of(term.labels) & own).any();
  });
  return found == terms.end() ? 1 : found - terms.begin();
}

void check_path(OpName op, List<std::int64_t> path, std::int64_t count) {
  if (std::ssize(path) != 2 * (count - 1))
    fail(op, "the path for {} operands needs {} positions, got {}", count, 2 * (count - 1), path.size());
  for (std::size_t i = 0; i < path.size(); i += 2, --count) {
    const auto [first, second] = std::minmax(path[i], path[i + 1]);
    if (first < 0 || first == second || second >= count)
      fail(op, "step {} of the path must name two of {} operands, got {} and {}", i / 2, count, first,
           second);
  }
}

}  // namespace

Tensor contract(OpName op, std::vector<LabelledTensor> terms, const Dims& output, List<std::int64_t> path) {
  if (!path.empty()) check_path(op, path, std::ssize(terms));
  const DType dtype = terms[0].tensor.dtype();
  bool widens = compute_dtype(dtype) != dtype;
  LabelSet sized;
  for (const LabelledTensor& term : terms) {
    widens &= term.tensor.dtype() == dtype;
    for (int d = 0; d < term.labels.size(); ++d) {
      if (term.tensor.size(d) != 1) sized.set(term.labels[d]);
    }
  }
  for (LabelledTensor& term : terms) simplify(term, sized);
  // A half type could neither hold nor keep the digits of what passes from one step to the next.
  widens &= !is_one_step(terms, output);
  if (widens) {
    for (LabelledTensor& term : terms) term.tensor = term.tensor.to(float32);
  }

  for (std::size_t step = 0; terms.size() > 1; step += 2) {
    const std::int64_t first = path.empty() ? 0 : std::min(path[step], path[step + 1]);
    const std::int64_t second = path.empty() ? partner_of_first(terms) : std::max(path[step], path[step + 1]);
    LabelledTensor a = std::move(terms[first]);
    LabelledTensor b = std::move(terms[second]);
    terms.erase(terms.begin() + second);
    terms.erase(terms.begin() + first);
    const LabelSet kept = labels_of_all(terms, output);
    terms.insert(path.empty() ? terms.begin() : terms.end(),
                 contract_pair(op, std::move(a), std::move(b), kept));
  }
  sum_all_but(terms[0], set_of(output));
  const Tensor result = arranged(terms[0], output);
  return widens ? result.to(dtype) : result;
}

}  // namespace kiln::ops
