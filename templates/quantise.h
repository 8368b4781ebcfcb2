// Quantises the matrix t0, which is read as k by n, into values t1 and scales t2; see Note [Quantised
// weights].
#include "arguments/matmul.h"
#include "arguments/quantised.h"

using Arguments = WithContext<PackArguments>;

// `index` is the place of the group's scale.
KILN_INLINE void quantise_group(const Arguments& args, i64 index) {
  const i64 groups = (args.k + quantised_group - 1) / quantised_group;
  const i64 block = index / quantised_panel;
  const i64 row = block / groups * quantised_panel + index % quantised_panel;
  const i64 start = block % groups * quantised_group;
  const int count = row < args.n ? int(smaller<i64>(quantised_group, args.k - start)) : 0;
  f32 elements[quantised_group];
  // As integers, NaN is the largest of all.
  u32 largest = 0;
  KILN_UNROLL
  for (int p = 0; p < quantised_group; ++p) {
    elements[p] = p < count ? f32(load(args.context.t0, row * args.b.column + (start + p) * args.b.row)) : 0;
    const u32 magnitude = to_bits(elements[p]) & 0x7fffffff;
    largest = magnitude > largest ? magnitude : largest;
  }
  // The scale is rounded up, so that no value passes 127, and is never subnormal.
  const u32 rounded = (to_bits(from_bits(largest) / 127) + 0xffff) & 0xffff0000;
  const bool is_finite = largest < 0x7f800000;
  const f32 scale = from_bits(rounded < 0x800000 ? 0x800000 : rounded);
  store(args.context.t2, index, is_finite ? (largest == 0 ? 0 : scale) : not_a_number());
  const f32 inverse = 1 / scale;
  u32* words = reinterpret_cast<u32*>(args.context.t1) + block * quantised_words * quantised_panel;
  KILN_UNROLL
  for (int word = 0; word < quantised_words; ++word) {
    u32 bytes = 0;
    KILN_UNROLL
    for (int byte = 0; byte < 4; ++byte) {
      // The sum's last place is 1, so its low bits are the nearest integer.
      bytes |= (to_bits(elements[quantised_words * byte + word] * inverse + 0x1.8p23f) & 0xff) << 8 * byte;
    }
    words[word * quantised_panel + index % quantised_panel] = is_finite ? bytes : 0;
  }
}
