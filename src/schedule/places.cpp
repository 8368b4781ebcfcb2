#include "schedule/places.h"

#include <algorithm>
#include <cstdlib>

#include "core/overlap.h"

namespace kiln::schedule {
namespace {

/// The dimensions along which it moves, from the longest stride to the shortest.
Dims moving_dims(const Place& place) {
  Dims dims;
  for (int d = 0; d < place.shape.size(); ++d) {
    if (place.shape[d] > 1 && place.strides[d] != 0) dims.push_back(d);
  }
  std::sort(dims.begin(), dims.end(),
            [&](auto a, auto b) { return std::abs(place.strides[a]) > std::abs(place.strides[b]); });
  return dims;
}

/// Whether each stride passes all that the shorter ones reach.
bool is_nested(const Place& place, const Dims& dims) {
  std::int64_t reach = 0;
  for (int i = dims.size() - 1; i >= 0; --i) {
    const std::int64_t stride = std::abs(place.strides[dims[i]]);
    if (stride <= reach) return false;
    reach += stride * (place.shape[dims[i]] - 1);
  }
  return true;
}

/// The same elements with no negative stride.
struct Upright {
  explicit Upright(const Place& place) : first(place.offset), strides(place.strides) {
    std::int64_t reach = 0;
    for (int d = 0; d < strides.size(); ++d) {
      if (strides[d] < 0) first += strides[d] * (place.shape[d] - 1);
      strides[d] = std::abs(strides[d]);
      reach += strides[d] * (place.shape[d] - 1);
    }
    first *= element_size(place.dtype);
    end = first + (reach + 1) * element_size(place.dtype);
  }

  /// In bytes.
  std::int64_t first;
  std::int64_t end;
  Dims strides;
};

/// Neighbouring dimensions of a writer along which all of its operands are one run.
struct WrittenAxis {
  int dim;
  std::int64_t size;
  std::int64_t stride;
  /// The least and the greatest position that the reader reaches.
  std::int64_t low = 0;
  std::int64_t high = 0;
};

std::vector<WrittenAxis> axes_of(const Place& written, const Dims& dims,
                                 std::span<const Place* const> carried) {
  std::vector<WrittenAxis> axes;
  for (const std::int64_t dim : dims) {
    const auto continues = [&](const Place* place) {
      return place->strides[axes.back().dim] == place->strides[dim] * written.shape[dim];
    };
    std::int64_t size = written.shape[dim];
    if (!axes.empty() && continues(&written) && std::all_of(carried.begin(), carried.end(), continues)) {
      size *= axes.back().size;
      axes.pop_back();
    }
    axes.push_back({static_cast<int>(dim), size, written.strides[dim]});
  }
  return axes;
}

}  // namespace

bool same_elements(const Place& a, const Place& b) {
  if (a.buffer != b.buffer || a.offset != b.offset || a.dtype != b.dtype || a.shape != b.shape) return false;
  for (int d = 0; d < a.shape.size(); ++d) {
    if (a.shape[d] != 1 && a.strides[d] != b.strides[d]) return false;
  }
  return true;
}

bool overlap(const Place& a, const Place& b) {
  if (a.buffer != b.buffer || a.buffer == no_buffer) return false;
  if (a.role == Role::table || b.role == Role::table) return true;
  const Upright x(a);
  const Upright y(b);
  if (x.end <= y.first || y.end <= x.first) return false;
  return x.first == y.first ||
         kiln::overlap(Region{x.first, static_cast<int>(element_size(a.dtype)), {&a.shape, &x.strides}},
                       Region{y.first, static_cast<int>(element_size(b.dtype)), {&b.shape, &y.strides}});
}

bool never_repeats(const Place& place) {
  return element_count(place) == product(place.shape) && is_nested(place, moving_dims(place));
}

std::int64_t element_count(const Place& place) {
  std::int64_t count = 1;
  for (int d = 0; d < place.shape.size(); ++d) count *= place.strides[d] != 0 ? place.shape[d] : 1;
  return count;
}

bool covers(const Place& place, const Buffer& buffer) {
  return place.role != Role::table &&
         static_cast<std::size_t>(element_count(place) * element_size(place.dtype)) == buffer.bytes &&
         is_nested(place, moving_dims(place));
}

bool has_dense_rows(const Place& place) {
  for (int d = place.shape.size() - 1; d >= 0; --d) {
    if (place.shape[d] > 1) return place.strides[d] == 1;
  }
  return true;
}

std::optional<Mapping> Mapping::find(const Place& written, std::span<const Place* const> carried,
                                     const Place& read) {
  const Dims dims = moving_dims(written);
  const auto is_reversed = [&](std::int64_t dim) { return written.strides[dim] < 0; };
  if (written.buffer != read.buffer || written.dtype != read.dtype || !read.moves() ||
      read.shape.size() > max_rank || std::any_of(dims.begin(), dims.end(), is_reversed) ||
      !is_nested(written, dims))
    return std::nullopt;
  std::vector<WrittenAxis> axes = axes_of(written, dims, carried);

  Mapping mapping;
  mapping.start_ = Dims::filled(written.shape.size(), 0);
  std::int64_t rest = read.offset - written.offset;
  for (WrittenAxis& axis : axes) {
    mapping.start_[axis.dim] = axis.low = axis.high = rest / axis.stride;
    rest %= axis.stride;
  }
  if (rest != 0) return std::nullopt;

  for (int d = 0; d < read.shape.size(); ++d) {
    const int position = mapping.shape_.size();
    const auto add = [&](std::int64_t size, const Piece& piece) {
      if (mapping.shape_.size() == max_rank) return false;
      std::copy_backward(mapping.pieces_ + position, mapping.pieces_ + mapping.shape_.size(),
                         mapping.pieces_ + mapping.shape_.size() + 1);
      mapping.pieces_[position] = piece;
      mapping.shape_.insert(position, size);
      return true;
    };
    std::int64_t left = read.shape[d];
    if ((left == 1 || read.strides[d] == 0) && !add(std::exchange(left, 1), {d, 1, 0, 0}))
      return std::nullopt;
    for (std::int64_t steps = 1; left != 1;) {
      const std::int64_t stride = read.strides[d] * steps;
      const auto axis = std::find_if(
          axes.begin(), axes.end(), [&](const WrittenAxis& each) { return each.stride <= std::abs(stride); });
      if (axis == axes.end() || stride % axis->stride != 0) return std::nullopt;
      const std::int64_t along = stride / axis->stride;
      const std::int64_t size = std::min(left, (axis->size + std::abs(along) - 1) / std::abs(along));
      if (size < 2 || left % size != 0 || !add(size, {d, steps, axis->dim, along})) return std::nullopt;
      (along < 0 ? axis->low : axis->high) += along * (size - 1);
      left /= size;
      steps *= size;
    }
  }
  if (std::any_of(axes.begin(), axes.end(),
                  [](const WrittenAxis& axis) { return axis.low < 0 || axis.high >= axis.size; }))
    return std::nullopt;
  mapping.splits_ = mapping.shape_.size() != read.shape.size();
  return mapping;
}

std::optional<Mapping> Mapping::find(const Place& written, const Loop& loop, const Place& read) {
  std::vector<const Place*> carried;
  for_each_operand(loop, [&](const Place& place) {
    if (place.moves()) carried.push_back(&place);
  });
  return find(written, carried, read);
}

Place Mapping::carry(const Place& place) const {
  Place carried = place;
  if (!place.moves()) return carried;
  carried.shape = carried.strides = shape_;
  for (int d = 0; d < shape_.size(); ++d) {
    const Piece& piece = pieces_[d];
    carried.strides[d] =
        piece.written_steps == 0 ? 0 : piece.written_steps * place.strides[piece.written_dim];
  }
  for (int d = 0; d < start_.size(); ++d) carried.offset += start_[d] * place.strides[d];
  return carried;
}

Loop Mapping::carry(const Loop& loop) const {
  Loop carried = loop;
  carried.shape = shape_;
  for_each_operand(carried, [&](Place& place) { place = carry(place); });
  return carried;
}

void Mapping::split(Loop& loop) const {
  if (!splits_) return;
  for_each_operand(loop, [&](Place& place) {
    if (!place.moves()) return;
    const Dims strides = place.strides;
    place.shape = place.strides = shape_;
    for (int d = 0; d < shape_.size(); ++d) place.strides[d] = strides[pieces_[d].dim] * pieces_[d].steps;
  });
  loop.shape = shape_;
  if (!loop.reduced) return;
  DimMask reduced = 0;
  for (int d = 0; d < shape_.size(); ++d) reduced |= DimMask{has_dim(*loop.reduced, pieces_[d].dim)} << d;
  loop.reduced = reduced;
}

}  // namespace kiln::schedule
