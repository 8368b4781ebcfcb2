// Max pooling of a whole row of one plane, where no index is wanted: the vectors then run along the row. The
// window's rows are merged into one line, and then that line with itself, shifted.

constexpr i64 max_line = 2048;

KILN_INLINE i64 line_length(const WindowAxis& across) {
  return (across.windows - 1) * across.stride + across.reach();
}

KILN_INLINE bool pools_by_rows(const Arguments& args) {
  const WindowAxis& across = args.across;
  if (args.is_channels_last || args.writes_winners || args.writes_indices) return false;
  return across.windows >= 8 && across.stride <= 4 && across.kernel <= max_line &&
         across.dilation <= max_line && line_length(across) <= max_line;
}

KILN_INLINE Real greater(Real held, Real x) { return (x > held) | (x != x) ? x : held; }

template <class Given>
KILN_INLINE void pool_row(const Given& args, const Site& site, i64 channel) {
  const WindowAxis& across = args.across;
  const auto* plane = args.context.KILN_SOURCE + channel * source_place(args, deep(args).source_size(), 0, 0);
  // Both loops over the whole line run on to the end of a vector.
  constexpr i64 step = 32 / sizeof(Real);
  alignas(64) Real line[max_line + 2 * step];
  alignas(64) Real maxima[max_line + step];
  const i64 length = line_length(across);
  const i64 starts = (length - across.reach() + step) / step * step;
  for (i64 i = 0; i < (length + 2 * step - 1) / step * step; ++i) line[i] = args.context.n0;

  const i64 pixels = smaller(across.pixels, length - across.padding);
  Real* const middle = line + across.padding;
  const Span slices = slices_of(site);
  for (i64 slice = slices.first; slice < slices.end; slice += deep(args).read_step()) {
    for (i64 row = site.rows.first; row < site.rows.end; row += args.down.read_step()) {
      const auto* source = plane + source_place(args, slice, row, 0);
      KILN_INDEPENDENT
      for (i64 i = 0; i < pixels; ++i) middle[i] = greater(middle[i], load(source, i));
    }
  }
  const Real* held = line;
  for (i64 k = 1; k < across.kernel; ++k, held = maxima) {
    const Real* shifted = line + k * across.dilation;
    KILN_INDEPENDENT
    for (i64 i = 0; i < starts; ++i) maxima[i] = greater(held[i], shifted[i]);
  }

  const i64 area = deep(args).target_size() * args.down.target_size() * across.windows;
  auto* target = args.context.KILN_TARGET + channel * area + target_place(args, site);
  const auto pick = [&](i64 stride) KILN_LAMBDA {
    KILN_INDEPENDENT
    for (i64 i = 0; i < across.windows; ++i) store(target, i, held[i * stride]);
  };
  across.stride == 2 ? pick(2) : pick(across.stride);
}
