// Images as a matrix: a row for each position of a window, and a column for each tap and channel.
#include "convolution.h"
#include "cpu/blocked_product.h"

// Along one axis, tap `t` of position `i` reads `first + i * step + t * tap_step`, or zero outside the image.
struct Sweep {
  i64 positions;
  i64 taps;
  i64 first;
  i64 step;
  i64 tap_step;
  i64 image_size;
};

struct Position {
  i64 image;
  i64 y;
  i64 x;
};

// A column, as its row of taps and the elements before it in that row.
struct PatchColumn {
  i64 tap_row;
  i64 offset;
};

struct Patches {
  // The group's first channel.
  const Element* data;
  i64 channels;
  i64 pixel_size;
  Sweep down;
  Sweep across;

  KILN_INLINE i64 per_image() const { return down.positions * across.positions; }
  KILN_INLINE i64 columns() const { return down.taps * across.taps * channels; }
  KILN_INLINE Position position(i64 row) const {
    return {row / per_image(), row % per_image() / across.positions, row % across.positions};
  }
  KILN_INLINE PatchColumn column(i64 index) const {
    if (index == 0) return {};
    return {index / (across.taps * channels), index % (across.taps * channels)};
  }
  KILN_INLINE void advance(Position& at) const {
    if (++at.x < across.positions) return;
    at.x = 0;
    if (++at.y < down.positions) return;
    at.y = 0;
    ++at.image;
  }

  KILN_INLINE bool taps_touch() const { return across.tap_step == 1 && channels == pixel_size; }

  // Copies a whole row in whole vectors, and so writes up to one vector past it. That is quick when there are
  // few channels, as in a network's first layer. Declines a window on the border.
  KILN_INLINE bool copy_inner_row(Sum* to, const Position& at) const {
    const i64 x = across.first + at.x * across.step;
    const i64 y = down.first + at.y * down.step;
    const i64 line_size = across.image_size * pixel_size;
    const i64 length = across.taps * channels;
    const i64 last_y = y + (down.taps - 1) * down.tap_step;
    const i64 room = (down.image_size - last_y) * line_size - x * pixel_size;
    if (x < 0 || y < 0 || x + across.taps > across.image_size || room < length + lanes) return false;
    const Element* from = data + (at.image * down.image_size + y) * line_size + x * pixel_size;
    for (i64 row = 0; row < down.taps; ++row, to += length, from += down.tap_step * line_size) {
      for (i64 i = 0; i < length; i += lanes) put(to + i, widened_at(from + i));
    }
    return true;
  }
  KILN_INLINE bool suits_inner_rows(Range range) const {
    return is_native && taps_touch() && range.size == columns() && across.taps * channels < 64;
  }

  // Calls visit(columns done, elements or null for zeros, length) for the pieces of a row.
  template <class Visit>
  KILN_INLINE void for_each_run(const Position& at, PatchColumn from, i64 count, Visit visit) const {
    const i64 x = across.first + at.x * across.step;
    for (i64 done = 0; done < count; ++from.tap_row, from.offset = 0) {
      const i64 end = done + smaller(count - done, across.taps * channels - from.offset);
      const auto emit = [&](const Element* run, i64 length) KILN_LAMBDA {
        length = smaller(length, end - done);
        if (length <= 0) return;
        visit(done, run, length);
        done += length;
        from.offset += length;
      };
      const i64 y = down.first + at.y * down.step + from.tap_row * down.tap_step;
      if (u64(y) < u64(down.image_size)) {
        const Element* line = data + (at.image * down.image_size + y) * across.image_size * pixel_size;
        if (taps_touch()) {
          emit(nullptr, -x * channels - from.offset);
          emit(line + x * channels + from.offset, (across.image_size - x) * channels - from.offset);
        } else {
          for (i64 tap = from.offset / channels; done < end; ++tap) {
            const i64 pixel = x + tap * across.tap_step;
            const i64 channel = from.offset - tap * channels;
            const bool is_inside = u64(pixel) < u64(across.image_size);
            emit(is_inside ? line + pixel * pixel_size + channel : nullptr, channels - channel);
          }
        }
      }
      emit(nullptr, end - done);
    }
  }
};

// The windows of a convolution's input.
KILN_INLINE Patches input_patches(const Arguments& args, const Element* input, i64 group) {
  const auto sweep = [&](i64 Extent::*axis) {
    return Sweep{args.output.*axis, args.kernel.*axis,   -(args.padding.*axis),
                 args.stride.*axis, args.dilation.*axis, args.input.*axis};
  };
  return {input + group * args.in_channels, args.in_channels, args.groups * args.in_channels,
          sweep(&Extent::height), sweep(&Extent::width)};
}

KILN_INLINE Sum* scratch_of(const Arguments& args, i64 task) {
  return reinterpret_cast<Sum*>(args.context.t4) + task * args.sharing.scratch_size;
}
