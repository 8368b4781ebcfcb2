// A thread's work on the elements that it has in registers.

struct Row {
  Group group;
  i64 index;
  i64 start;
  // A group that has no row still joins in the barriers.
  bool exists;
  bool is_wide;
};

KILN_INLINE i64 step_of(const Arguments& args) { return has_inner ? args.inner : 1; }

extern __shared__ uint4 shared_words[];

// Where the parameters' gradients are added up: each group's in shared memory if they fit, and the block's.
KILN_INLINE Real* shared_sums(const Arguments& args, int group) {
  return reinterpret_cast<Real*>(shared_words) + group * Operation::parameter_sums * int(args.length);
}
KILN_INLINE Real* block_sums(const Arguments& args) {
  return reinterpret_cast<Real*>(args.context.KILN_MOMENTS) +
         opaque(blockIdx.x) * Operation::parameter_sums * args.length;
}

// To the nearest, as `narrow` rounds, but in one instruction where there is one.
template <class Type>
KILN_INLINE Type rounded(Real x) {
  return narrow<Type>(x);
}
#if __CUDA_ARCH__ >= 800
template <>
KILN_INLINE bf16 rounded<bf16>(Real x) {
  u16 bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(f32(x)));
  return bf16(bits);
}
#endif

// The whole row if it `is_held`, and otherwise a chunk of it.
template <bool is_held>
struct Chunk {
  static constexpr int packs = is_held ? cuda_held_packs : cuda_streamed_packs;
  static constexpr bool keeps_terms = is_held && Operation::scales_terms;

  Share share;
  Packed<KILN_ROW_ELEMENT> x[packs];
  decltype(load_one_pack(Context::KILN_GRAD, 0, 0, false)) grad[packs];
  Real terms[packs * pack];

  KILN_INLINE Chunk(const Arguments& args, const Row& row, i64 number, bool is_first_sweep) {
    const int size = row.group.size;
    const int width = args.is_packed ? pack : 1;
    const i64 first = number * (size * packs * pack) + row.group.member * width;
    const u32 left =
        row.exists && first < args.length ? smaller<i64>(args.length - first, size * packs * pack) : 0;
    const int accesses = int((left + size * width - 1) * u64(args.reciprocal) >> 32);
    share = {first, size * pack, args.is_packed ? 1 : size, accesses * width};
#ifdef KILN_POINTERS
    if (is_first_sweep) {
      run_prologue<packs>(args, row.index, share, !is_held, x);
      return;
    }
#endif
    load(x, args.context.KILN_INPUT, row, step_of(args));
    if (Operation::has_grad) load(grad, args.context.KILN_GRAD, row, step_of(args));
  }

  template <class Type>
  KILN_INLINE void load(Packed<Type>* to, const Type* table, const Row& row, i64 step) const {
    load_packs<packs>(to, table + row.start + share.first * step, opaque(share.stride) * step,
                      opaque(share.gap) * step, opaque(share.count), row.is_wide);
  }

  // Calls visit(elements, p, own) for each pack that has elements. `own` is the share from that pack on.
  template <class Visit>
  KILN_INLINE void for_each_pack(const Context& context, const Row& row, Visit visit) const {
    KILN_UNROLL
    for (int p = 0; p < packs; ++p) {
      const Share own{share.first + p * opaque(share.stride), 0, opaque(share.gap),
                      opaque(share.count) - p * pack};
      if (own.count <= 0) continue;
      const auto weight =
          load_one_pack(context.KILN_WEIGHT + own.first, own.gap, has_weight ? own.count : 0, row.is_wide);
      const auto bias =
          load_one_pack(context.KILN_BIAS + own.first, own.gap, has_bias ? own.count : 0, row.is_wide);
      Element<Real> elements[pack];
      KILN_UNROLL
      for (int i = 0; i < pack; ++i)
        elements[i] = {x[p].get(i), Operation::has_grad ? Real(grad[p].get(i)) : 0, Real(weight.get(i)),
                       Real(bias.get(i))};
      visit(elements, p, own);
    }
  }

  template <int pass, class Op = Operation>
  KILN_INLINE Terms totals(const Context& context, const Row& row, const State& state) {
    Terms totals = no_terms<pass>();
    for_each_pack(context, row, [&](Element<Real>* elements, int p, const Share& own) {
      KILN_UNROLL
      for (int i = 0; i < pack; ++i) {
        const Terms added = Op::template add<pass>(totals, elements[i], state);
        if (i < own.count) totals = added;
        if (keeps_terms && pass + 1 == Op::passes) terms[p * pack + i] = elements[i].x;
      }
    });
    return totals;
  }

  KILN_INLINE void write(const Arguments& args, const Row& row, const State& state) const {
    const i64 step = step_of(args);
    Real* const sums = args.has_shared_sums ? shared_sums(args, opaque(row.group.row)) : block_sums(args);
    // Before a block's first rows, the sums hold nothing.
    const bool is_first = row.index < i64(gridDim.x) * row.group.rows;
    const i64 target = Operation::has_targets && row.exists ? target_of(args, row.index) : -1;
    for_each_pack(args.context, row, [&](const Element<Real>* elements, int p, const Share& own) {
      decltype(load_one_pack(Context::KILN_OUTPUT, 0, 0, false)) results;
      KILN_UNROLL
      for (int i = 0; i < pack; ++i) {
        const Real result = Operation::result(
            keeps_terms ? Element<Real>{terms[p * pack + i]} : with_term(elements[i], state), state);
        const bool is_target = Operation::has_targets && target - own.first == i * own.gap;
        results.items[i] =
            rounded<typename decltype(results)::Item>(is_target ? result - state.scale : result);
      }
      store_one_pack(args.context.KILN_OUTPUT + row.start + own.first * step, own.gap * step, own.count,
                     row.is_wide, results);
      KILN_UNROLL
      for (int parameter = 0; parameter < Operation::parameter_sums; ++parameter) {
        Real* const place = sums + parameter * args.length + own.first;
        Packed<Real> packed = load_one_pack(place, opaque(own.gap), is_first ? 0 : own.count, row.is_wide);
        KILN_UNROLL
        for (int i = 0; i < pack; ++i)
          packed.set(i, add_to_parameter(parameter, packed.get(i), elements[i], state));
        store_one_pack(place, opaque(own.gap), own.count, row.is_wide, packed);
      }
    });
  }
};

template <int pass>
KILN_INLINE Terms merge_group(const Group& group, Terms totals) {
  return combine_group(group, totals, no_terms<pass>(), [](Terms a, Terms b) { return merge<pass>(a, b); });
}
