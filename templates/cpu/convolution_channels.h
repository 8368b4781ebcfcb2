// What the templates share that convolve all groups at once, with a lane for each of the result's channels.
//
// A pixel of the source has a *layer* for each of a group's source channels, and a layer has what each result
// channel reads. The weight is [kernel height, kernel width, layers, channels]. A depthwise convolution has
// one layer, so its source is the tensor itself. Where there are fewer channels than a bundle, every table
// that is read has room for a whole one after its end.
#include "cpu/convolution_sweeps.h"
#include "cpu/tile.h"

// The channels that go together, in two vectors.
constexpr int bundle_size = 2 * lanes;
// bfloat16 is quickest to widen when one vector has the even channels and the other the odd ones.
constexpr bool is_interleaved = is_same_type<Element, bf16>;

// The last bundle overlaps the one before it.
KILN_INLINE i64 bundle_start(i64 channel, i64 channels) {
  return channels < bundle_size ? 0 : smaller(channel, channels - bundle_size);
}

// The processor does not foresee accesses that hop between pixels. So a loop over so many elements asks for
// those this far on, which is far enough for them to come from memory.
KILN_INLINE i64 lookahead(i64 elements) {
  constexpr i64 least = 2048 / sizeof(Element);
  return elements < least ? least : elements;
}

KILN_INLINE Vector load_half(const Element* bundle, int half) {
  if constexpr (is_interleaved) {
    const Lanes<u32> words = vector_at<Lanes<u32>>(bundle);
    const Lanes<u32> bits = half == 0 ? words << 16 : words & 0xffff0000;
    return vector_at(&bits);
  } else {
    return load_vector(bundle + half * lanes);
  }
}

KILN_INLINE void store_bundle(Element* bundle, const Vector (&halves)[2]) {
  if constexpr (is_interleaved) {
    // A NaN here came from bfloat16 or is the default one. Its low half is zero, so rounding leaves it a NaN.
    const auto rounded = [&](int half) KILN_LAMBDA {
      const Lanes<u32> bits = vector_at<Lanes<u32>>(&halves[half]);
      return bits + 0x7fff + ((bits >> 16) & 1);
    };
    put_bytes(bundle, rounded(0) >> 16 | (rounded(1) & 0xffff0000));
  } else {
    store_vector(bundle, halves[0]);
    store_vector(bundle + lanes, halves[1]);
  }
}
