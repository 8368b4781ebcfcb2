// Winograd's transforms for a 3x3 filter and squares of the result that are `square_side` pixels a side.
// Along one axis, the result is ToResult (FromFilter filter * FromWindow window).
#include "cpu/convolution_strips.h"

constexpr int window_side = square_side + 2;
constexpr int points = window_side * window_side;

// The polynomials are evaluated at 0, these pairs of opposite numbers, and infinity. For the larger square,
// the usual 1 and 2 would double the error.
constexpr double roots[] = {square_side == 2 ? 1 : 0.6875, 1.5};

constexpr double root(int i) { return i == 0 ? 0 : roots[(i - 1) / 2] * (i % 2 == 1 ? 1 : -1); }

// Of the root `i` at infinity, only the highest power counts.
constexpr double power(int i, int exponent, int highest) {
  if (i == window_side - 1) return exponent == highest;
  double product = 1;
  for (int k = 0; k < exponent; ++k) product *= root(i);
  return product;
}

struct FromWindow {
  static constexpr int rows = window_side;
  static constexpr int columns = window_side;
  // The coefficients of the polynomial that is zero at every finite root but the `i`th.
  static constexpr double at(int i, int j) {
    double coefficients[window_side] = {1};
    for (int k = 0; k < window_side - 1; ++k) {
      for (int n = window_side - 1; k != i && n >= 0; --n)
        coefficients[n] = (n > 0 ? coefficients[n - 1] : 0) - root(k) * coefficients[n];
    }
    return coefficients[j];
  }
};

struct FromFilter {
  static constexpr int rows = window_side;
  static constexpr int columns = 3;
  static constexpr double at(int i, int j) {
    double divisor = 1;
    for (int k = 0; i < window_side - 1 && k < window_side - 1; ++k)
      divisor *= k == i ? 1 : root(i) - root(k);
    return power(i, j, 2) / divisor;
  }
};

struct ToResult {
  static constexpr int rows = square_side;
  static constexpr int columns = window_side;
  static constexpr double at(int i, int j) { return power(j, i, square_side - 1); }
};

template <class Matrix>
struct Transposed {
  static constexpr int rows = Matrix::columns;
  static constexpr int columns = Matrix::rows;
  static constexpr double at(int i, int j) { return Matrix::at(j, i); }
};

template <int count, class Visit>
KILN_INLINE void for_constants(Visit visit) {
  if constexpr (count > 1) for_constants<count - 1>(visit);
  visit(Constant<count - 1>{});
}

// Terms with a factor of zero are left out, so that they cost nothing and make no NaN.
template <class Matrix, int i, int j = 0, bool has_sum = false>
KILN_INLINE Vector combine(const Vector (&values)[Matrix::columns], Vector sum = Vector{}) {
  if constexpr (j == Matrix::columns) {
    return sum;
  } else {
    constexpr Sum factor = Matrix::at(i, j);
    if constexpr (factor == 0) {
      return combine<Matrix, i, j + 1, has_sum>(values, sum);
    } else if constexpr (!has_sum || factor == 1 || factor == -1) {
      return combine<Matrix, i, j + 1, true>(values, has_sum ? sum + factor * values[j] : factor * values[j]);
    } else {
      return combine<Matrix, i, j + 1, true>(values, fused(broadcast(factor), values[j], sum));
    }
  }
}

// Multiplies a square by the matrix along both axes. `read` and `write` number its elements line by line.
template <class Matrix, class Read, class Write>
KILN_INLINE void transform(Read read, Write write) {
  Vector halfway[Matrix::rows][Matrix::columns];
  KILN_UNROLL
  for (int x = 0; x < Matrix::columns; ++x) {
    Vector column[Matrix::columns];
    KILN_UNROLL
    for (int y = 0; y < Matrix::columns; ++y) column[y] = read(y * Matrix::columns + x);
    for_constants<Matrix::rows>(
        [&](auto y) KILN_LAMBDA { halfway[y.value][x] = combine<Matrix, decltype(y)::value>(column); });
  }
  KILN_UNROLL
  for (int y = 0; y < Matrix::rows; ++y) {
    for_constants<Matrix::rows>([&](auto x) KILN_LAMBDA {
      write(y * Matrix::rows + x.value, combine<Matrix, decltype(x)::value>(halfway[y]));
    });
  }
}

struct Square {
  i64 image;
  i64 y;
  i64 x;
};

// The squares that cover the result, line by line.
struct Squares {
  KILN_INLINE explicit Squares(const Arguments& args)
      : source(args.is_input_gradient ? args.output : args.input),
        result(args.is_input_gradient ? args.input : args.output),
        padding(args.is_input_gradient ? Extent{2 - args.padding.height, 2 - args.padding.width}
                                       : args.padding),
        count{Range{0, result.height}.pieces(square_side), Range{0, result.width}.pieces(square_side)} {}

  KILN_INLINE i64 total(const Arguments& args) const { return args.batch * count.height * count.width; }
  KILN_INLINE Square at(i64 index) const {
    const i64 x = take_digit(index, count.width);
    return {index / count.height, index % count.height, x};
  }
  KILN_INLINE void advance(Square& square) const {
    if (++square.x < count.width) return;
    square.x = 0;
    if (++square.y < count.height) return;
    square.y = 0;
    ++square.image;
  }

  Extent source;
  Extent result;
  Extent padding;
  Extent count;
};

// Images of which each square takes the pixels that start `before` it.
template <class T>
struct Images {
  T* first;
  Extent size;
  Extent before;
  i64 pixel_size;
  // Stands in for the pixels that do not exist.
  T* outside;

  template <int side>
  KILN_INLINE void locate(T** pixels, Square square) const {
    const i64 top = square.y * square_side - before.height;
    const i64 left = square.x * square_side - before.width;
    for (i64 y = top; y < top + side; ++y) {
      T* pixel = first + ((square.image * size.height + y) * size.width + left) * pixel_size;
      const u64 width = u64(y) < u64(size.height) ? size.width : 0;
      KILN_UNROLL
      for (int x = 0; x < side; ++x, pixel += pixel_size) *pixels++ = u64(left + x) < width ? pixel : outside;
    }
  }
};

// Writes a matrix for each point, with a row for each square and a column for each channel.
template <class Matrix>
__attribute__((noinline)) static void transform_squares(const Squares& squares, Range some,
                                                        Images<const Sum> images, i64 channels, Panels to,
                                                        i64 point_step) {
  constexpr int side = Matrix::columns;
  Square square = squares.at(some.start);
  for (i64 i = 0; i < some.size; ++i, squares.advance(square)) {
    const Sum* pixels[side * side];
    images.locate<side>(pixels, square);
    for (i64 c = 0; c < channels; c += lanes) {
      Sum* target = to.at(i, c);
      const auto read = [&](int pixel) KILN_LAMBDA {
        const Sum* const from = pixels[pixel] + c;
        // The pixels that the next square adds.
        if (pixel % side >= side - square_side) __builtin_prefetch(from + square_side * images.pixel_size);
        return vector_at(from);
      };
      transform<Matrix>(read, [&](int, Vector value) KILN_LAMBDA {
        put(target, value);
        target += point_step;
        conceal(target);
      });
    }
  }
}
