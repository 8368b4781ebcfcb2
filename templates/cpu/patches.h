// Images as a matrix, with a row for each position of a window and a column for each tap and channel. The
// matrix is never built. Its rows are read from the image, or, where there is padding, widening or a group to
// pick out, from a *staged* copy of the part that a block of positions covers.
#include "cpu/convolution_strips.h"

// A box of positions, which are consecutive in the result.
struct Block {
  Range images;
  Range down;
  Range across;

  KILN_INLINE i64 rows() const { return images.size * down.size * across.size; }
};

KILN_INLINE i64 block_count(const Sharing& sharing) {
  return sharing.image_parts * sharing.down_parts * sharing.across_parts;
}

KILN_INLINE Block block_of(const Arguments& args, const Sweep& down, const Sweep& across, i64 index) {
  const Sharing& sharing = args.sharing;
  const Range x =
      Range{0, across.positions}.part(take_digit(index, sharing.across_parts), sharing.across_parts);
  const Range y = Range{0, down.positions}.part(take_digit(index, sharing.down_parts), sharing.down_parts);
  return {Range{0, args.batch}.part(index, sharing.image_parts), y, x};
}

// The steps between a block's images, lines and pixels.
struct BlockSteps {
  i64 image;
  i64 line;
  i64 pixel;
};

template <class T>
__attribute__((noinline)) static void locate_rows(Rows<T>& rows, const Block& block, T* first,
                                                  BlockSteps steps) {
  T** to = rows.at;
  const i64 width = block.across.size;
  for (i64 image = 0; image < block.images.size; ++image) {
    for (i64 y = 0; y < block.down.size; ++y, to += width) {
      T* const line = first + image * steps.image + y * steps.line;
      for (i64 x = 0; x < width; ++x) to[x] = line + x * steps.pixel;
    }
  }
  rows.end_at(to - rows.at);
}

// One axis of the staged copy. It is the stretch of the source that the windows span, unless a large stride
// or dilation makes it shorter to list each window's taps.
struct StagedAxis {
  KILN_INLINE StagedAxis(const Sweep& sweep, Range positions)
      : sweep(sweep),
        start(positions.start),
        span((positions.size - 1) * sweep.step + (sweep.taps - 1) * sweep.tap_step + 1),
        is_listed(positions.size * sweep.taps < span),
        size(is_listed ? positions.size * sweep.taps : span) {}

  KILN_INLINE i64 step() const { return is_listed ? sweep.taps : sweep.step; }
  KILN_INLINE i64 tap_step() const { return is_listed ? 1 : sweep.tap_step; }
  KILN_INLINE i64 source(i64 i) const {
    return is_listed ? sweep.source(start + i / sweep.taps, i % sweep.taps) : sweep.source(start) + i;
  }

  const Sweep& sweep;
  i64 start;
  i64 span;
  bool is_listed;
  i64 size;
};

// Copies runs of `length` in whole vectors, and so writes up to a vector past the last. It reads nothing from
// `end` on. Without `from`, it writes zeros.
__attribute__((noinline)) static Sum* stage_runs(Sum* to, const Element* from, i64 step, i64 runs, i64 length,
                                                 const Element* end) {
  if (from == nullptr || step == length) {
    length *= runs;
    runs = 1;
  }
  if (from == nullptr) {
    // A zero that the compiler could see would become a call to memset, which is slow on short runs.
    volatile Sum hidden = 0;
    const Vector zeros = broadcast(hidden);
    for (i64 i = 0; i < length; i += lanes) put(to + i, zeros);
    return to + length;
  }
  if (length <= lanes && end - from >= (runs - 1) * step + lanes) {
#pragma GCC unroll 2
    for (; runs > 0; --runs, to += length, from += step) put(to, load_vector(from));
  }
  for (; runs > 0; --runs, to += length, from += step) {
    const i64 readable = smaller<i64>(length, end - from - lanes + 1);
    i64 i = 0;
    for (; i < readable; i += lanes) put(to + i, load_vector(from + i));
    if (i < length) put(to + i, load_some(from + i, length - i));
  }
  return to;
}

class Patches {
 public:
  KILN_INLINE Patches(const Arguments& args, const Element* source, const Sweep& down, const Sweep& across,
                      const Block& block, Sum* staged, bool pairs_channels = false)
      : args_(args),
        source_(source),
        block_(block),
        y_(down, block.down),
        x_(across, block.across),
        channels_(source_channels(args)),
        staged_(args.sharing.staged_size == 0 ? nullptr : staged),
        pairs_channels_(may_pair_steps && pairs_channels) {
    const i64 line = (staged_ != nullptr ? x_.size : across.source_size) * channels_;
    if (staged_ != nullptr) {
      first_ = staged_;
      steps_ = {y_.size * line, y_.step() * line, x_.step() * channels_};
      tap_steps_ = {y_.tap_step() * line, x_.tap_step() * channels_};
    } else {
      first_ = reinterpret_cast<const Sum*>(first_pixel());
      steps_ = {down.source_size * line, down.step * line, across.step * channels_};
      tap_steps_ = {down.tap_step * line, across.tap_step * channels_};
    }
  }

  KILN_INLINE i64 depth() const { return y_.sweep.taps * x_.sweep.taps * channels_; }
  // A row lies in stretches of this length: its lines of taps, or its taps if they do not touch.
  KILN_INLINE i64 stretch_length() const { return taps_touch() ? x_.sweep.taps * channels_ : channels_; }
  KILN_INLINE i64 stretch_offset(i64 stretch) const {
    if (taps_touch()) return stretch * tap_steps_.height;
    return stretch / x_.sweep.taps * tap_steps_.height + stretch % x_.sweep.taps * tap_steps_.width;
  }
  // Whether the rows are sure to be in the second cache.
  KILN_INLINE bool is_near() const {
    return staged_ != nullptr && block_.images.size * steps_.image * sizeof(Sum) <= 128 << 10;
  }

  KILN_INLINE void locate(Rows<const Sum>& rows) const {
    locate_rows(rows, block_, first_, {held(steps_.image), held(steps_.line), held(steps_.pixel)});
  }

  KILN_INLINE Run* list_runs(Run* to, Range depth) const {
    const i64 length = stretch_length();
    for (i64 p = depth.start; p < depth.end();) {
      const i64 count = smaller(length - p % length, depth.end() - p);
      to = add_runs(to, held(stretch_offset(p / length) + p % length), held(count));
      p += count;
    }
    return to;
  }

  // The source from the block's first window on, which may start in the padding.
  KILN_INLINE const Element* first_pixel() const {
    const i64 line = block_.images.start * y_.sweep.source_size + y_.sweep.source(block_.down.start);
    return source_ + (line * x_.sweep.source_size + x_.sweep.source(block_.across.start)) * pixel_size();
  }

  __attribute__((noinline)) void stage(i64 group) const {
    if (staged_ == nullptr || depth() == 0) return;
    const i64 height = y_.sweep.source_size;
    const i64 line_size = x_.sweep.source_size * pixel_size();
    const Element* const end = source_ + args_.batch * height * line_size;
    Sum* to = staged_;
    const auto add_zeros = [&](i64 pixels) KILN_LAMBDA {
      if (pixels > 0) to = stage_runs(to, nullptr, 0, pixels, channels_, end);
    };
    const auto add_pixels = [&](const Element* line, i64 first, i64 step, i64 count) KILN_LAMBDA {
      const Range inside = those_inside(first, step, count, x_.sweep.source_size);
      add_zeros(inside.start);
      const Element* from = line + (first + inside.start * step) * pixel_size();
      to = stage_runs(to, from, step * pixel_size(), inside.size, channels_, end);
      add_zeros(count - inside.end());
    };
    for (i64 image = block_.images.start; image < block_.images.end(); ++image) {
      for (i64 i = 0; i < y_.size; ++i) {
        const i64 y = y_.source(i);
        if (u64(y) >= u64(height)) {
          add_zeros(x_.size);
          continue;
        }
        const Element* line = source_ + (image * height + y) * line_size + group * channels_;
        const i64 lists = x_.is_listed ? block_.across.size : 1;
        for (i64 x = 0; x < lists; ++x) {
          add_pixels(line, x_.sweep.source(block_.across.start + x), x_.is_listed ? x_.sweep.tap_step : 1,
                     x_.size / lists);
        }
      }
    }
    // A weight's gradient reads whole vectors.
    put(to, Vector{});
    if constexpr (may_pair_steps) {
      for (i64 i = 0; pairs_channels_ && i < to - staged_; i += lanes)
        put_bytes(staged_ + i / 2,
                  __builtin_convertvector(vector_at<Lanes<u32>>(staged_ + i) >> 16, Lanes<u16>));
    }
  }

 private:
  // The room that so many staged elements take.
  KILN_INLINE i64 held(i64 count) const { return may_pair_steps && pairs_channels_ ? count / 2 : count; }
  KILN_INLINE i64 pixel_size() const { return args_.groups * channels_; }
  KILN_INLINE bool taps_touch() const { return x_.sweep.tap_step == 1; }

  const Arguments& args_;
  const Element* source_;
  const Block& block_;
  StagedAxis y_;
  StagedAxis x_;
  i64 channels_;
  Sum* staged_;
  bool pairs_channels_;
  const Sum* first_;
  BlockSteps steps_;
  Extent tap_steps_;
};
