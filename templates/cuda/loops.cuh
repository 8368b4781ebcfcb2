// Walking an iteration space on a GPU, an element or a pack of 16 bytes at a time.

KILN_INLINE Index global_thread() { return Index(blockIdx.x) * block_threads + threadIdx.x; }
KILN_INLINE Index grid_threads() { return Index(gridDim.x) * block_threads; }

KILN_INLINE i32 divide(i32 n, const Axis& axis) { return (__umulhi(n, axis.multiplier) + n) >> axis.shift; }
KILN_INLINE i64 divide(i64 n, const Axis& axis) { return u64(n) / u64(axis.size); }

// The offsets of element `index`. `is_run` says that the first axis is the one that the accesses describe.
template <bool is_run>
KILN_INLINE Offsets locate(const Axis* axes, int rank, Offsets at, Index index) {
  Index rest = rank > 1 ? divide(index, axes[0]) : 0;
  const Index first = index - rest * Index(axes[0].size);
  at = is_run ? along_run(at, axes[0].strides, first) : advance(at, axes[0].strides, first);
#pragma unroll(rank_is_fixed ? max_axes : 1)
  for (int d = 1; d < rank; ++d) {
    const Index outer = d + 1 < rank ? divide(rest, axes[d]) : 0;
    at = advance(at, axes[d].strides, rest - outer * Index(axes[d].size));
    rest = outer;
  }
  return at;
}

template <int bytes>
struct Word;
template <>
struct Word<1> {
  u8 bits;
};
template <>
struct Word<2> {
  u16 bits;
};
template <>
struct Word<4> {
  u32 bits;
};
template <>
struct Word<8> {
  uint2 bits;
};
template <>
struct Word<16> {
  uint4 bits;
};

// `pack_width` neighbours, moved with one instruction.
template <class Type>
union Pack {
  decltype(Word<sizeof(Type) * pack_width>::bits) bits;
  Type items[pack_width];
};

template <Access access, class Type>
KILN_INLINE void load_pack(const Type* data, Index offset, Index stride, Value<Type>* values) {
  if constexpr (access == dense) {
    Pack<Type> pack;
    pack.bits = *reinterpret_cast<const decltype(pack.bits)*>(data + offset);
    KILN_UNROLL
    for (int i = 0; i < pack_width; ++i) values[i] = widen(pack.items[i]);
  } else {
    KILN_UNROLL
    for (int i = 0; i < pack_width; ++i)
      values[i] = load(data, access == uniform ? offset : offset + i * stride);
  }
}

template <Access access>
KILN_INLINE void load_pack(Counter counter, Index offset, Index stride, i64* values) {
  const Index step = access == dense ? 1 : access == uniform ? 0 : stride;
  KILN_UNROLL
  for (int i = 0; i < pack_width; ++i) values[i] = load(counter, offset + i * step);
}

// The inputs of `pack_width` elements of a run. The host has checked that the dense ones are aligned.
KILN_INLINE void read_pack(const Pointers& pointers, const Strides& strides, const Offsets& at, Inputs* in) {
#define X(name, Type, access)                                           \
  Value<Type> name[pack_width];                                         \
  load_pack<access>(pointers.name, at.name, Index(strides.name), name); \
  KILN_UNROLL for (int i = 0; i < pack_width; ++i) in[i].name = name[i];
  KILN_INPUTS(X)
#undef X
}

// Calls use(inputs, offsets) with the `width` elements at locate(i), for i = first, first + step, ... below
// end.
//
// A thread that waited for one small load at a time would leave half of the memory's bandwidth unused, so up
// to `most` are started together. They then move up a queue in registers, which keeps `use` in the code only
// once.
template <int width, int most, class Position, class Locate, class Use>
KILN_INLINE void for_each_input(const Pointers& pointers, const Strides& strides, Position first,
                                Position end, Position step, Locate locate, Use use) {
  struct Item {
    Inputs in[width];
    Offsets at;
  };
  constexpr int fitting = __is_empty(Inputs) ? 1 : 64 / sizeof(Item::in);
  constexpr int batch = fitting < 1 ? 1 : fitting < most ? fitting : most;
#pragma unroll 1
  while (first < end) {
    Item queue[batch] = {};
    KILN_UNROLL
    for (int i = 0; i < batch; ++i) queue[i].at = locate(first + i * step);
    KILN_UNROLL
    for (int i = 0; i < batch; ++i) {
      if (i > 0 && first + i * step >= end) continue;
      if constexpr (width == 1) {
        queue[i].in[0] = read(pointers, queue[i].at);
      } else {
        read_pack(pointers, strides, queue[i].at, queue[i].in);
      }
    }
#pragma unroll 1
    for (int left = batch; left > 0 && first < end; --left, first += step) {
      use(queue[0].in, queue[0].at);
      KILN_UNROLL
      for (int i = 1; i < batch; ++i) queue[i - 1] = queue[i];
    }
  }
}

// With 64-bit divisions for each element, arithmetic sets the pace and not memory.
constexpr int strided_batch = sizeof(Index) == 4 ? 4 : 1;
