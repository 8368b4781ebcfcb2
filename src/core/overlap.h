#pragma once

// Whether elements share an address. The answers are exact, except that a layout too tangled to decide
// quickly, which only as_strided can make, counts as overlapping.

#include "core/tensor_impl.h"

namespace kiln {

/// Elements at an address. No stride is negative, and no size is 0.
struct Region {
  std::int64_t address;
  int element_size;
  Layout layout;
};

bool overlap(const Region& a, const Region& b);

bool overlaps_itself(const TensorImpl& tensor);
bool overlap(const TensorImpl& a, const TensorImpl& b);
/// Whether each element of `input`, broadcast, is the target's element at the same position.
bool same_elements(const TensorImpl& target, const TensorImpl& input);

}  // namespace kiln
