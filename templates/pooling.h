// Pooling and its backward. Both write each element once: backward gathers from the windows that cover a
// pixel, so it needs no zeroing and no atomics, and its sums have one order.
//
// A tensor is dense. In channels-last it is read as [images, slices, rows, columns, channels], and otherwise
// as one image of [channels, slices, rows, columns]. Without `has_depth` there is one slice. Several
// channels, the lanes, share the arithmetic that finds a window.

#include "arguments/pooling.h"
#include "sums.h"

// The tables. One that a call does not have stands for another tensor, and is not touched.
#define KILN_SOURCE t0
#define KILN_TARGET t1
// Each maximum's place in its image: the low 32 bits, which backward reads, and the whole.
#define KILN_WINNERS t2
#define KILN_INDICES t3

using Real = Value<Element>;

// Positions first, first + step, ... below end.
struct Span {
  i64 first;
  i64 end;
  // What an average divides by, along this axis.
  i64 divisor;
};

KILN_INLINE i64 divide_down(i64 a, i64 b) { return u64(a) / u64(b); }
KILN_INLINE i64 divide_up(i64 a, i64 b) { return divide_down(a + b - 1, b); }

struct WindowAxis : PoolAxis {
  KILN_INLINE i64 step() const { return is_maximum ? dilation : 1; }
  KILN_INLINE i64 reach() const { return (kernel - 1) * step() + 1; }

  // The pixels of a window.
  KILN_INLINE Span window(i64 index, bool counts_padding) const {
    if (is_adaptive) {
      const i64 first = divide_down(index * pixels, windows);
      const i64 end = divide_up((index + 1) * pixels, windows);
      return {first, end, end - first};
    }
    const i64 start = index * stride - padding;
    const i64 first = start >= 0 ? start : step() == 1 ? 0 : start + divide_up(-start, step()) * step();
    const i64 end = smaller(start + reach(), pixels);
    return {first, end, counts_padding ? smaller(start + reach(), pixels + padding) - start : end - first};
  }

  // The windows that lie over a pixel.
  KILN_INLINE Span covering(i64 pixel) const {
    if (is_adaptive) return {divide_down(pixel * windows, pixels), divide_up((pixel + 1) * windows, pixels)};
    const i64 padded = pixel + padding;
    return {padded < reach() ? 0 : divide_down(padded - reach(), stride) + 1,
            smaller(divide_down(padded, stride) + 1, windows)};
  }

  KILN_INLINE i64 source_size() const { return is_backward ? windows : pixels; }
  KILN_INLINE i64 target_size() const { return is_backward ? pixels : windows; }
  KILN_INLINE i64 read_step() const { return is_backward ? 1 : step(); }
  // What a target's position reads of the source.
  KILN_INLINE Span reads(i64 position, bool counts_padding) const {
    return is_backward ? covering(position) : window(position, counts_padding);
  }
};

static_assert(sizeof(WindowAxis) == sizeof(PoolAxis));

using Arguments = WithContext<PoolingArguments<WindowAxis>>;

// A pixel of the target.
struct Site {
  i64 image;
  i64 slice;
  i64 row;
  i64 column;
  Span slices;
  Span rows;
  Span columns;
};

// Without a depth these are constants, which leave no loop over the slices.
KILN_INLINE WindowAxis deep(const Arguments& args) { return has_depth ? args.deep : WindowAxis{}; }
KILN_INLINE Span slices_of(const Site& site) { return has_depth ? site.slices : Span{0, 1, 1}; }

KILN_INLINE i64 source_place(const Arguments& args, i64 slice, i64 row, i64 column) {
  return (slice * args.down.source_size() + row) * args.across.source_size() + column;
}

KILN_INLINE i64 target_place(const Arguments& args, const Site& site) {
  return (site.slice * args.down.target_size() + site.row) * args.across.target_size() + site.column;
}

// Calls visit(place) for each place of the source that a site reads, in the order of memory.
template <class Visit>
KILN_INLINE void for_each_place(const Arguments& args, const Site& site, Visit visit) {
  const Span slices = slices_of(site);
  KILN_ROLLED
  for (i64 slice = slices.first; slice < slices.end; slice += deep(args).read_step()) {
    KILN_ROLLED
    for (i64 row = site.rows.first; row < site.rows.end; row += args.down.read_step()) {
      KILN_ROLLED
      for (i64 column = site.columns.first; column < site.columns.end; column += args.across.read_step())
        visit(source_place(args, slice, row, column));
    }
  }
}

// Where the lanes' elements lie in one tensor.
struct Planes {
  i64 start;
  i64 pixel_step;
  i64 lane_step;

  KILN_INLINE Planes(const Arguments& args, bool is_channels_last, i64 area, i64 image, i64 channel)
      : start(is_channels_last ? image * area * args.channels + channel : channel * area),
        pixel_step(is_channels_last ? args.channels : 1),
        lane_step(is_channels_last ? 1 : area) {}

  KILN_INLINE i64 at(i64 place, int lane) const { return start + place * pixel_step + lane * lane_step; }
};

template <int width>
KILN_INLINE void find_maxima(const Arguments& args, const Site& site, const Planes& source,
                             const Planes& target, Real* values) {
  const Context& context = args.context;
  const Span slices = slices_of(site);
  const i64 first = source_place(args, slices.first, site.rows.first, site.columns.first);
  // Dilation can step over a whole small image.
  const bool is_empty = slices.first >= slices.end || site.rows.first >= site.rows.end ||
                        site.columns.first >= site.columns.end;
  u32 winners[width];
  KILN_LANES {
    values[lane] = context.n0;
    winners[lane] = is_empty ? -1 : first;
  }
  for_each_place(args, site, [&](i64 place) KILN_VISITOR {
    KILN_LANES {
      const Real x = load(context.KILN_SOURCE, source.at(place, lane));
      const bool wins = (x > values[lane]) | (x != x);
      values[lane] = wins ? x : values[lane];
      winners[lane] = wins ? u32(place) : winners[lane];
    }
  });
  const i64 own = target_place(args, site);
  if (args.writes_winners) {
    KILN_LANES store(context.KILN_WINNERS, target.at(own, lane), i32(winners[lane]));
  }
  if (args.writes_indices) {
    KILN_LANES store(context.KILN_INDICES, target.at(own, lane),
                     is_empty ? -1 : first + u32(winners[lane] - first));
  }
}

// Backward, the gradients of the windows whose maximum the pixel was.
template <int width>
KILN_INLINE void find_won(const Arguments& args, const Site& site, const Planes& source, Real* values) {
  const u32 own = target_place(args, site);
  KILN_LANES values[lane] = 0;
  for_each_place(args, site, [&](i64 place) KILN_VISITOR {
    KILN_LANES {
      const i64 offset = source.at(place, lane);
      const Real grad = load(args.context.KILN_SOURCE, offset);
      values[lane] += u32(load(args.context.KILN_WINNERS, offset)) == own ? grad : 0;
    }
  });
}

KILN_INLINE Real divisor_of(const Arguments& args, i64 rows, const Span& columns) {
  return args.divisor != 0 ? args.divisor : rows * columns.divisor;
}

// A run is this much of a row. Each is summed by itself, which keeps a large window's sum accurate.
constexpr i64 run_length = 1024;

template <int width>
KILN_INLINE void add_run(const Arguments& args, const Planes& source, i64 slice, i64 row, Span columns,
                         Real* values) {
  // Backward, each window has a divisor of its own.
  const i64 slices = is_backward && has_depth ? args.deep.window(slice, args.counts_padding).divisor : 1;
  const i64 rows = is_backward ? slices * args.down.window(row, args.counts_padding).divisor : 1;
  Real sums[width];
  KILN_LANES sums[lane] = 0;
  KILN_ROLLED
  for (i64 column = columns.first; column < columns.end; ++column) {
    const i64 place = source_place(args, slice, row, column);
    const Real divisor =
        is_backward ? divisor_of(args, rows, args.across.window(column, args.counts_padding)) : 1;
    KILN_LANES sums[lane] += load(args.context.KILN_SOURCE, source.at(place, lane)) / divisor;
  }
  KILN_LANES values[lane] += sums[lane];
}

template <int width>
KILN_INLINE void find_means(const Arguments& args, const Site& site, const Planes& source, Real* values) {
  const Span slices = slices_of(site);
  KILN_LANES values[lane] = 0;
  KILN_ROLLED
  for (i64 slice = slices.first; slice < slices.end; ++slice) {
    KILN_ROLLED
    for (i64 row = site.rows.first; row < site.rows.end; ++row) {
      KILN_ROLLED
      for (i64 first = site.columns.first; first < site.columns.end; first += run_length)
        add_run<width>(args, source, slice, row, {first, smaller(first + run_length, site.columns.end)},
                       values);
    }
  }
  if (is_backward) return;
  const Real divisor = divisor_of(args, slices.divisor * site.rows.divisor, site.columns);
  // The lowest integer divided by -1 would raise a signal.
  KILN_LANES values[lane] = divisor == -1 ? -values[lane] : values[lane] / divisor;
}

// Writes one pixel of `width` channels.
template <int width>
KILN_INLINE void pool(const Arguments& args, bool is_channels_last, const Site& site, i64 channel) {
  const Planes source(args, is_channels_last, source_place(args, deep(args).source_size(), 0, 0), site.image,
                      channel);
  const Planes target(args, is_channels_last,
                      deep(args).target_size() * args.down.target_size() * args.across.target_size(),
                      site.image, channel);
  Real values[width];
  if constexpr (!is_maximum) {
    find_means<width>(args, site, source, values);
  } else if constexpr (is_backward) {
    find_won<width>(args, site, source, values);
  } else {
    find_maxima<width>(args, site, source, target, values);
  }
  const i64 own = target_place(args, site);
  KILN_LANES store(args.context.KILN_TARGET, target.at(own, lane), values[lane]);
}
