// A matrix product whose b is a quantised weight: t1 has its values and t4 its scales. A group's products are
// summed as integers, which is exact, and then scaled. A task is a few rows by many columns.
#include "cpu/quantised_rows.h"
#include "cpu/tile.h"

constexpr int panel_vectors = quantised_panel / lanes;
constexpr int group_size = quantised_group * quantised_panel;
// Sums, and as many registers for a step of the weights, leave few for the rest.
constexpr int most_height = tile_vectors == 4 ? 5 : 8 / panel_vectors;
constexpr int tall_panels = tile_vectors > panel_vectors ? tile_vectors / panel_vectors : 1;
constexpr int row_panels = panel_vectors > 2 ? 2 : 4;

constexpr int most_groups = 64 * max_quantised_rows;
constexpr int most_sums = 512 * max_quantised_rows;

// Some panels, as equal ranges that are read side by side, so that each is one long run of memory.
struct PanelRanges {
  const i8* values;
  const bf16* scales;
  // From one panel to the next, in groups.
  i64 step;
  int count;
  int each;
};

// Adds the products of `height` rows and one panel from each range to `totals`. Meanwhile it asks for the
// bytes from `ahead` past each panel's start, `pace` of them for each step.
template <int height, int panels, bool uses_vnni>
__attribute__((noinline)) static void multiply_groups(Sums totals, const InputGroup* a, i64 a_step,
                                                      const PanelRanges& b, int panel, int groups, i64 ahead,
                                                      i64 pace) {
  constexpr int vectors = panels * panel_vectors;
  const i8* values[panels];
  const bf16* scales[panels];
  KILN_UNROLL
  for (int r = 0; r < panels; ++r) {
    const i64 first = smaller(panel + r * b.each, b.count - 1) * b.step;
    values[r] = b.values + first * group_size;
    scales[r] = b.scales + first * quantised_panel;
  }
  const i64 range_step = b.each * quantised_panel;
  i64 offset = 0;
  for (int group = 0; group < groups; ++group, a += a_step) {
    Ints sums[height][vectors] = {};
    // Scales are read too slowly for the processor to see a stream in them.
    KILN_UNROLL
    for (int r = 0; r < panels; ++r) __builtin_prefetch(scales[r] + (group + 8) * quantised_panel);
#pragma GCC unroll 2
    for (int word = 0; word < quantised_words; ++word, offset += 64, ahead += pace) {
      KILN_UNROLL
      for (int r = 0; height > 1 && r < panels; ++r) __builtin_prefetch(values[r] + ahead, 0, 2);
      KILN_UNROLL
      for (int is_odd = 0; is_odd < 2; ++is_odd) {
        // Loading the bytes again is quicker than keeping them, for which there is no register.
        if constexpr (height > 1) asm volatile("" : "+r"(offset));
        const auto weights = [&](int j) KILN_LAMBDA {
          const auto bytes = vector_at<Lanes<u16, 2 * lanes>>(values[j / panel_vectors] + offset +
                                                              j % panel_vectors * vector_bytes);
          return Ints(is_odd ? bytes & 0xff00 : bytes << 8);
        };
        Ints right[vectors];
        KILN_UNROLL
        for (int j = 0; height > 1 && j < vectors; ++j) right[j] = weights(j);
        KILN_UNROLL
        for (int i = 0; i < height; ++i) {
          const Ints left = repeated_word(a[i].words + word + is_odd * quantised_words);
          KILN_UNROLL
          for (int j = 0; j < vectors; ++j)
            add_short_dot<uses_vnni>(sums[i][j], left, height > 1 ? right[j] : weights(j));
        }
      }
    }
    KILN_UNROLL
    for (int j = 0; j < vectors; ++j) {
      const int column = j % panel_vectors * lanes;
      const Vector scale = load_vector(scales[j / panel_vectors] + group * quantised_panel + column);
      KILN_UNROLL
      for (int i = 0; i < height; ++i) {
        Sum* total = totals.at(i, j / panel_vectors * range_step + column);
        put(total, fused(__builtin_convertvector(sums[i][j], Vector) * scale, broadcast(a[i].scale),
                         vector_at(total)));
      }
    }
  }
}

template <bool uses_vnni>
static void multiply_ranges(Sums totals, const InputGroup* a, int rows, const PanelRanges& b, int groups) {
  const EvenStrips strips(rows, most_height);
  // The strips share the fetching of the next panels. One row reads as fast as memory gives.
  const i64 pace = (63 + strips.count) / strips.count;
  const i64 share = groups * group_size / strips.count;
  for (int panel = 0; panel < b.each; ++panel) {
    i64 ahead = b.step * group_size;
    for (int strip = 0, row = 0; strip < strips.count; row += strips.height(strip++), ahead += share) {
      with_constant<most_height>(strips.height(strip), [&](auto constant) KILN_LAMBDA {
        constexpr int height = decltype(constant)::value;
        if (height == 1 && rows > 1) {
          // Strips of two can leave one row over.
          if constexpr (most_height == 2)
            multiply_groups<1, tall_panels, uses_vnni>({totals.at(row, panel * quantised_panel), totals.step},
                                                       a + row, rows, b, panel, groups, ahead, pace);
          return;
        }
        multiply_groups<height, height == 1 ? row_panels : tall_panels, uses_vnni>(
            {totals.at(row, panel * quantised_panel), totals.step}, a + row, rows, b, panel, groups, ahead,
            pace);
      });
    }
  }
}

__attribute__((noinline)) static void multiply_task(const Arguments& args, const Tile& tile) {
  alignas(64) Sum sums[most_sums];
  InputGroup input[most_groups];
  const bool uses_vnni =
      (args.has_dot_instruction & (vector_bytes == 64 ? has_wide_vnni : has_narrow_vnni)) != 0;
  const int ranges = tile.rows == 1 ? row_panels : tall_panels;
  const int width = most_sums / tile.rows / 64 * 64;
  const int most_depth = most_groups / tile.rows * quantised_group;
  const i64 groups = (args.k + quantised_group - 1) / quantised_group;
  for (int column = 0; column < tile.columns; column += width) {
    const int columns = smaller(width, tile.columns - column);
    const int panels = (columns + quantised_panel - 1) / quantised_panel;
    const int each = (panels + ranges - 1) / ranges;
    const Sums totals{sums, each * ranges * quantised_panel};
    __builtin_memset(sums, 0, tile.rows * totals.step * sizeof(Sum));
    for (i64 start = 0; start < args.k; start += most_depth) {
      const int depth = int(smaller<i64>(most_depth, args.k - start));
      if (column == 0 || args.k > most_depth)
        quantise_rows(input, tile.a + start * args.a.column, args.a, tile.rows, depth);
      const i64 first = (tile.first_column + column) / quantised_panel * groups + start / quantised_group;
      const PanelRanges b{args.context.t1 + first * group_size, args.context.t4 + first * quantised_panel,
                          groups, panels, each};
      (uses_vnni ? multiply_ranges<may_use_vnni>
                 : multiply_ranges<false>)(totals, input, tile.rows, b,
                                           (depth + quantised_group - 1) / quantised_group);
    }
    write_result(args, tile, {0, tile.rows, column, columns}, totals);
  }
}

KILN_ENTRY(const Arguments& args, i64 begin, i64 end) {
  for (i64 task = begin; task < end; ++task)
    multiply_task(args, locate_tile(args, task, args.tile_rows, args.tile_columns));
}
