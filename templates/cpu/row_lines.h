// Dense rows of at least one vector. Each pass goes over a few rows before the next begins, so that the
// processor works on one row while the totals of another are folded, and all are still in the first cache.
//
// A row ends with a vector that overlaps the one before it. That one is read first and written last, so a row
// may be changed in place.

// Enough to hide the latency of an addition.
constexpr int chains = 4;
constexpr i64 batch_elements = 2048;
constexpr int max_batch_rows = 32;
// Whether the output can hold softmax's terms without rounding them.
constexpr bool output_holds_terms = sizeof(*Context::KILN_OUTPUT) == sizeof(Real);

struct Line {
  const Stored* input;
  // Of the row in the gradient and the output.
  i64 start;
  // Null where the terms are made again.
  Real* terms;
};

KILN_INLINE Element<Vector> vector_at(const Context& context, const Line& line, i64 i) {
  Element<Vector> e{};
  e.x = load_vector(line.input + i);
  if (Operation::has_grad) e.grad = load_vector(context.KILN_GRAD + line.start + i);
  if (has_weight) e.weight = load_vector(context.KILN_WEIGHT + i);
#if KILN_HAS_BIAS
  e.bias = load_vector(context.KILN_BIAS + i);
#endif
  return e;
}

// While the last pass computes, memory is idle, so the next rows are sent for.
KILN_INLINE void prefetch_ahead(const Context& context, i64 offset) {
  for (int i = 0; i < chains * lanes; i += 64 / sizeof(Stored)) {
    if (!has_prologue) __builtin_prefetch(context.KILN_INPUT + offset + i, 0, 2);
    if (Operation::has_grad) __builtin_prefetch(context.KILN_GRAD + offset + i, 0, 2);
  }
}

template <int pass, class Op = Operation>
KILN_INLINE Terms totals_along(const Context& context, const Line& line, i64 length, i64 ahead,
                               const State& state) {
  constexpr bool is_last = pass + 1 == Op::passes;
  const bool keeps = is_last && Op::scales_terms && (output_holds_terms || line.terms != nullptr);
  const auto fold = [](PairOf<Vector> totals) KILN_LAMBDA {
    const auto combine = [](auto a, auto b) KILN_LAMBDA { return takes_max<pass> ? greater(a, b) : a + b; };
    return PairOf<f64>{fold_lanes(totals.first, combine), fold_lanes(totals.second, combine)};
  };
  const auto add = [&](PairOf<Vector>& totals, i64 i) KILN_LAMBDA {
    Element<Vector> e = vector_at(context, line, i);
    totals = Op::template add<pass>(totals, e, state);
    if (keeps) store_vector(line.terms + i, e.x);
  };

  const i64 whole = length & -lanes;
  const PairOf<Vector> none = no_terms<pass, Vector>();
  PairOf<Vector> a = none;
  Element<Vector> last{};
  if (whole != length) {
    last = vector_at(context, line, length - lanes);
    const PairOf<Vector> terms = Op::template add<pass>(none, last, state);
    constexpr Real places[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const auto is_new = load_vector(places) >= Real(lanes - int(length - whole));
    a = {is_new ? terms.first : none.first, is_new ? terms.second : none.second};
  }
  PairOf<f64> total = no_terms<pass, f64>();
  for (i64 i = 0;; a = none) {
    const i64 end = smaller(whole, i + block_steps * chains * lanes);
    PairOf<Vector> b = none, c = none, d = none;
    for (; i + chains * lanes <= end; i += chains * lanes) {
      if (is_last) prefetch_ahead(context, line.start + ahead + i);
      add(a, i), add(b, i + lanes), add(c, i + 2 * lanes), add(d, i + 3 * lanes);
    }
    for (; i < end; i += lanes) add(b, i);
    const PairOf<f64> block = fold(merge<pass>(merge<pass>(a, b), merge<pass>(c, d)));
    total = length <= block_steps * chains * lanes ? block : merge<pass>(total, block);
    if (i == whole) break;
  }
  if (keeps && whole != length) store_vector(line.terms + length - lanes, last.x);
  return {Real(total.first), Real(total.second)};
}

// `sums` is where this task adds up the parameters' gradients.
template <bool has_terms>
KILN_INLINE void write_along(const Context& context, const Line& line, i64 length, const State state,
                             Real* sums) {
  struct Written {
    Vector result;
    Vector sums[2];
  };
  const auto make = [&](i64 i) KILN_LAMBDA {
    const Element<Vector> e = has_terms ? Element<Vector>{load_vector(line.terms + i), Vector{}}
                                        : with_term(vector_at(context, line, i), state);
    Written written;
    written.result = Operation::result(e, state);
    for (int p = 0; p < Operation::parameter_sums; ++p)
      written.sums[p] = add_to_parameter(p, load_vector(sums + p * length + i), e, state);
    return written;
  };
  const auto put = [&](i64 i, const Written& written) KILN_LAMBDA {
    store_vector(context.KILN_OUTPUT + line.start + i, written.result);
    for (int p = 0; p < Operation::parameter_sums; ++p) store_vector(sums + p * length + i, written.sums[p]);
  };
  const Written last = make(length - lanes);
#pragma GCC unroll 2
  for (i64 i = 0; i < length - lanes; i += lanes) put(i, make(i));
  put(length - lanes, last);
}

template <int pass, class Op = Operation, class LineOf>
KILN_INLINE void passes_along(const Context& context, LineOf line_of, i64 rows, i64 length,
                              StateLanes<max_batch_rows>& states) {
  if constexpr (pass < Op::passes) {
    PairLanes<Real, max_batch_rows> totals;
    for (i64 row = 0; row < rows; ++row)
      totals.set(row, totals_along<pass>(context, line_of(row), length, rows * length, states.get(row)));
    // Apart, so that the divisions, roots and logarithms of short rows are made in vectors.
    KILN_NOT_UNROLLED
    for (i64 row = 0; row < rows; ++row) {
      State state = states.get(row);
      Op::template conclude<pass>(context, state, totals.get(row), Real(length));
      states.set(row, state);
    }
    passes_along<pass + 1>(context, line_of, rows, length, states);
  }
}

KILN_INLINE i64 batch_rows(i64 length) {
  return length > batch_elements ? 1 : smaller<u32>(max_batch_rows, u32(batch_elements) / u32(length));
}

// At most `batch_rows`, the first of which is at `input`.
__attribute__((noinline)) static void run_lines(const Arguments& args, const Stored* input, i64 first_row,
                                                i64 rows, Real* sums) {
  const Context context = args.context;
  const i64 length = args.length;
  alignas(64) Real buffer[Operation::scales_terms && !output_holds_terms ? cpu_buffer_elements : 1];
  const auto line_of = [&](i64 row) KILN_LAMBDA {
    const i64 start = (first_row + row) * length;
    Real* const terms = output_holds_terms              ? reinterpret_cast<Real*>(context.KILN_OUTPUT) + start
                        : length <= cpu_buffer_elements ? buffer + row * length
                                                        : nullptr;
    return Line{input + row * length, start, terms};
  };
  StateLanes<max_batch_rows> states;
  for (i64 row = 0; row < rows; ++row) states.set(row, Operation::start(args, first_row + row));
  passes_along<0>(context, line_of, rows, length, states);
  for (i64 row = 0; row < rows; ++row) {
    const Line line = line_of(row);
    Operation::finish(args, first_row + row, line.start, 1, states.get(row));
    if (!Operation::writes_rows) continue;
    if (Operation::scales_terms && (output_holds_terms || line.terms != nullptr)) {
      write_along<true>(context, line, length, states.get(row), sums);
    } else {
      write_along<false>(context, line, length, states.get(row), sums);
    }
    write_target(args, first_row + row, line.start, 1, states.get(row));
  }
}
