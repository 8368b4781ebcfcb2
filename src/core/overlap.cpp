#include "core/overlap.h"

#include <algorithm>
#include <numeric>
#include <vector>

namespace kiln {
namespace {

/// stride * k, for any k from `low` to `high`.
struct Term {
  std::int64_t stride;
  std::int64_t low;
  std::int64_t high;
};

std::int64_t floor_quotient(std::int64_t a, std::int64_t b) { return a / b - static_cast<int>(a % b < 0); }

/// Searches for one value of each term such that they add up to a goal. With the largest stride first, the
/// terms that follow leave only one or two candidates at each step for any layout that views make.
class SumSearch {
 public:
  explicit SumSearch(std::vector<Term> terms) {
    std::sort(terms.begin(), terms.end(), [](const Term& a, const Term& b) { return a.stride > b.stride; });
    for (const Term& term : terms) {
      if (term.stride == 0) break;
      if (terms_.empty() || terms_.back().stride != term.stride) terms_.push_back({term.stride, 0, 0});
      terms_.back().low += term.low;
      terms_.back().high += term.high;
    }
  }

  bool reaches(std::int64_t goal, std::size_t first = 0) {
    if (first == terms_.size()) return goal == 0;
    std::int64_t least = 0;
    std::int64_t most = 0;
    std::int64_t divisor = terms_[first].stride;
    for (std::size_t i = first + 1; i < terms_.size(); ++i) {
      least += terms_[i].stride * terms_[i].low;
      most += terms_[i].stride * terms_[i].high;
      divisor = std::gcd(divisor, terms_[i].stride);
    }
    if (goal % divisor != 0) return false;
    const Term& term = terms_[first];
    const std::int64_t last = std::min(term.high, floor_quotient(goal - least, term.stride));
    for (std::int64_t k = std::max(term.low, -floor_quotient(most - goal, term.stride)); k <= last; ++k) {
      if (--steps_left_ < 0 || reaches(goal - k * term.stride, first + 1)) return true;
    }
    return false;
  }

 private:
  std::vector<Term> terms_;
  std::int64_t steps_left_ = 1 << 24;
};

Region region_of(const TensorImpl& tensor) {
  return {reinterpret_cast<std::intptr_t>(tensor.data()), static_cast<int>(element_size(tensor.dtype)),
          tensor.layout()};
}

}  // namespace

bool overlaps_itself(const TensorImpl& tensor) {
  if (is_dense(tensor.shape, tensor.strides)) return false;
  // Two positions collide when their difference, whose first non-zero step we may take as positive, moves
  // nowhere.
  std::vector<Term> later;
  for (int d = tensor.rank() - 1; d >= 0; --d) {
    const std::int64_t last = tensor.shape[d] - 1;
    if (last == 0) continue;
    later.push_back({tensor.strides[d], 1, last});
    if (SumSearch(later).reaches(0)) return true;
    later.back().low = -last;
  }
  return false;
}

bool overlap(const TensorImpl& a, const TensorImpl& b) {
  const bool may_share = a.storage == b.storage || a.storage->is_borrowed() || b.storage->is_borrowed();
  if (!may_share || a.numel == 0 || b.numel == 0 || a.device != b.device) return false;
  return overlap(region_of(a), region_of(b));
}

bool overlap(const Region& a, const Region& b) {
  // In units of the smaller element, a byte of `a` is a byte of `b` when these terms bridge their first
  // addresses.
  const int unit = std::min(a.element_size, b.element_size);
  const int width_a = a.element_size / unit;
  const int width_b = b.element_size / unit;
  std::vector<Term> terms;
  if (width_a != width_b) terms.push_back({1, 1 - width_b, width_a - 1});
  for (int d = 0; d < a.layout.shape->size(); ++d) {
    if (const std::int64_t size = (*a.layout.shape)[d]; size > 1)
      terms.push_back({(*a.layout.strides)[d] * width_a, 0, size - 1});
  }
  for (int d = 0; d < b.layout.shape->size(); ++d) {
    if (const std::int64_t size = (*b.layout.shape)[d]; size > 1)
      terms.push_back({(*b.layout.strides)[d] * width_b, 1 - size, 0});
  }
  return SumSearch(std::move(terms)).reaches((b.address - a.address) / unit);
}

bool same_elements(const TensorImpl& target, const TensorImpl& input) {
  if (target.data() != input.data() || element_size(target.dtype) != element_size(input.dtype)) return false;
  if (!broadcasts_to(input.shape, target.shape)) return false;
  for (int d = 0; d < target.rank(); ++d) {
    if (target.shape[d] != 1 && input.layout().broadcast_stride(target.shape, d) != target.strides[d])
      return false;
  }
  return true;
}

}  // namespace kiln
