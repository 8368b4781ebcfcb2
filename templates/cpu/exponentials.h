// The float32 functions that models spend their time in. Inline, they are faster than a call, and as fast on
// -inf, which fills a masked softmax.

struct ExpParts {
  i32 n;
  f32 fraction;
};

// exp(x) = 2^n * (1 + fraction), with a fraction below 0.42 in size.
KILN_INLINE ExpParts exp_parts(f32 x) {
  // Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits.
  const f32 shifted = multiply_add(x, 1.44269504f, 0x1.8p23f);
  const f32 n = shifted - 0x1.8p23f;
  // log(2) in two parts, the first short enough that its product with n is exact.
  const f32 r = multiply_add(n, -1.42860677e-6f, multiply_add(n, -0x1.62e4p-1f, x));
  // A minimax fit of (exp(r) - 1 - r) / r^2.
  f32 p = 0.00139465008f;
  p = multiply_add(p, r, 0.00836662203f);
  p = multiply_add(p, r, 0.0416662805f);
  p = multiply_add(p, r, 0.16666542f);
  p = multiply_add(p, r, 0.5f);
  return {i32(to_bits(shifted) - to_bits(0x1.8p23f)), multiply_add(p, r * r, r)};
}

KILN_INLINE f32 power_of_two(i32 n) { return from_bits(u32(n + 127) << 23); }

KILN_INLINE f32 exp(f32 x) {
  // Arithmetic that underflows is slow, so what would give 0 is computed from a harmless input.
  const bool vanishes = x < -104.0f;
  const f32 bounded = x > 89.0f ? 89.0f : x;
  const ExpParts parts = exp_parts(vanishes ? 0.0f : bounded);
  // In two steps, because 2^n alone can be out of range when the result is not.
  const f32 first = power_of_two(parts.n >> 1);
  const f32 result = multiply_add(first, parts.fraction, first) * power_of_two(parts.n - (parts.n >> 1));
  return vanishes ? 0.0f : result;
}

// From expm1(2|x|), which keeps the precision near 0. Beyond 10 the result is 1.
KILN_INLINE f32 tanh(f32 x) {
  const f32 size = fabs(x);
  const ExpParts parts = exp_parts(2 * (size > 10.0f ? 10.0f : size));
  const f32 scale = power_of_two(parts.n);
  const f32 grown = multiply_add(scale, parts.fraction, scale - 1);
  return copysign(grown / (grown + 2), x);
}

// The denominator of the logistic function. Adding 1 hides any underflow, which saves half of exp's steps.
KILN_INLINE f32 one_plus_exp(f32 x) {
  // Into [-30, 89] by the bits, since g++ makes long selects of floats. That loses a NaN, which `one` keeps.
  const i32 bits = to_bits(x);
  constexpr i32 highest = 0x42b20000;
  constexpr u32 lowest = 0xc1f00000;
  const u32 lowered = bits < highest ? bits : highest;
  const f32 bounded = from_bits(lowered < lowest ? lowered : lowest);
  const f32 one = x != x ? x : 1.0f;
  // The low bits are the exponent field of 2^(n - 1), which is in range even where 2^n is not.
  constexpr f32 rounder = 0x1.8p23f + 126;
  const f32 shifted = multiply_add(bounded, 1.44269504f, rounder);
  const f32 n = shifted - rounder;
  const f32 r = multiply_add(n, -1.42860677e-6f, multiply_add(n, -0x1.62e4p-1f, bounded));
  // Twice the polynomial of exp_parts, in pairs of terms that do not wait for each other.
  const f32 square = r * r;
  const f32 high =
      multiply_add(square, 2 * 0.00139465008f, multiply_add(r, 2 * 0.00836662203f, 2 * 0.0416662805f));
  const f32 middle = multiply_add(square, high, multiply_add(r, 2 * 0.16666542f, 1.0f));
  const f32 doubled = multiply_add(square, middle, r + r) + 2;
  return multiply_add(doubled, from_bits(to_bits(shifted) << 23), one);
}

// 2^x, for an x from -125 to 0. Anything else gives any bits.
KILN_INLINE f32 small_exp2(f32 x) {
  const f32 shifted = x + 0x1.8p23f;
  const f32 r = x - (shifted - 0x1.8p23f);
  const f32 square = r * r;
  const f32 high = multiply_add(square, 0.000153533721f, multiply_add(r, 0.00133988773f, 0.00961843692f));
  const f32 middle = multiply_add(square, high, multiply_add(r, 0.0555033237f, 0.240226477f));
  const f32 power = multiply_add(square, middle, multiply_add(r, 0.693147182f, 1.0f));
  return from_bits(to_bits(power) + (to_bits(shifted) << 23));
}

// (1 + erf(x / sqrt(2))) / 2, to an absolute 1e-7, from a minimax fit of the tail's logarithm.
KILN_INLINE f32 normal_distribution(f32 x) {
  const f32 size = fabs(x);
  const f32 square = x * x;
  f32 p = multiply_add(size, -1.98851762e-06f, 3.05357971e-05f);
  p = multiply_add(p, square, multiply_add(size, -0.000150068372f, -0.000210547572f));
  p = multiply_add(p, square, multiply_add(size, 0.00714262482f, -0.0525398254f));
  p = multiply_add(p, square, multiply_add(size, -0.459197313f, -1.15110612f));
  // A NaN gives 0, and every caller multiplies that by x.
  const f32 tail = size < 6.0f ? small_exp2(multiply_add(p, size, -1.0f)) : 0.0f;
  return x > 0 ? 1 - tail : tail;
}

// An odd polynomial near 0, and beyond it a fit of the logarithm of erfc.
KILN_INLINE f32 erf(f32 x) {
  const f32 size = fabs(x);
  const f32 square = x * x;
  f32 near = multiply_add(square, -0.000599936524f, 0.0049948222f);
  near = multiply_add(near, square, -0.0267677139f);
  near = multiply_add(near, square, 0.112818457f);
  near = multiply_add(near, square, -0.376124978f);
  near = multiply_add(near, square, 0.128379151f);
  f32 far = multiply_add(square, 0.00025553265f, multiply_add(size, -0.00414335681f, 0.0311518833f));
  far = multiply_add(far, square, multiply_add(size, -0.148176849f, -0.921132207f));
  far = multiply_add(far, square, multiply_add(size, -1.62585473f, -0.000516905973f));
  const f32 tail = size < 4.0f ? small_exp2(far) : 0.0f;
  return size >= 0.92f ? copysign(1 - tail, x) : multiply_add(near, x, x);
}
