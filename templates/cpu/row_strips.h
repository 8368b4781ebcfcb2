// Rows that are not dense, or shorter than a vector. They are taken a strip at a time, one in each lane of
// the vectors that the compiler makes from these loops.

constexpr bool keeps_strip_terms = Operation::scales_terms && output_holds_terms;

// `count` rows, which are next to each other (`is_adjacent`, with elements `step` apart) or follow one
// another.
template <bool is_adjacent>
struct Strip {
  const Stored* input;
  // Of the strip in the gradient and the output.
  i64 start;
  i64 count;
  i64 length;
  i64 step;

  KILN_INLINE i64 offset(i64 lane, i64 position) const {
    return is_adjacent ? position * step + lane : lane * length + position;
  }
  KILN_INLINE Element<Real> at(const Context& context, i64 lane, i64 position) const {
    return {load(input, offset(lane, position)),
            Operation::has_grad ? Real(load(context.KILN_GRAD, start + offset(lane, position))) : 0,
            has_weight ? Real(load(context.KILN_WEIGHT, position)) : 0,
            has_bias ? Real(load(context.KILN_BIAS, position)) : 0};
  }
};

template <int pass, class Op = Operation, bool is_adjacent>
KILN_INLINE void passes_across(const Context& context, const Strip<is_adjacent>& strip,
                               StateLanes<cpu_strip_rows>& states) {
  if constexpr (pass < Op::passes) {
    PairLanes<f64, cpu_strip_rows> totals;
    PairLanes<Real, cpu_strip_rows> block;
    for (i64 lane = 0; lane < strip.count; ++lane) totals.set(lane, no_terms<pass, f64>());
    for (i64 i = 0; i < strip.length;) {
      for (i64 lane = 0; lane < strip.count; ++lane) block.set(lane, no_terms<pass>());
      for (const i64 end = smaller(strip.length, i + block_steps); i < end; ++i) {
        KILN_INDEPENDENT
        for (i64 lane = 0; lane < strip.count; ++lane) {
          Element<Real> e = strip.at(context, lane, i);
          block.set(lane, Op::template add<pass>(block.get(lane), e, states.get(lane)));
          if (keeps_strip_terms && pass + 1 == Op::passes)
            store(context.KILN_OUTPUT, strip.start + strip.offset(lane, i), e.x);
        }
      }
      for (i64 lane = 0; lane < strip.count; ++lane)
        totals.set(lane, merge<pass, f64>(totals.get(lane), {block.first[lane], block.second[lane]}));
    }
    for (i64 lane = 0; lane < strip.count; ++lane) {
      State state = states.get(lane);
      Op::template conclude<pass>(context, state, {Real(totals.first[lane]), Real(totals.second[lane])},
                                  Real(strip.length));
      states.set(lane, state);
    }
    passes_across<pass + 1>(context, strip, states);
  }
}

template <bool is_adjacent>
__attribute__((noinline)) static void run_strip(const Arguments& args, i64 first_row,
                                                const Strip<is_adjacent> strip, Real* sums) {
  const Context context = args.context;
  StateLanes<cpu_strip_rows> states;
  for (i64 lane = 0; lane < strip.count; ++lane) states.set(lane, Operation::start(args, first_row + lane));
  passes_across<0>(context, strip, states);
  for (i64 lane = 0; lane < strip.count; ++lane)
    Operation::finish(args, first_row + lane, strip.start + strip.offset(lane, 0), strip.step,
                      states.get(lane));
  if (!Operation::writes_rows) return;
  for (i64 i = 0; i < strip.length; ++i) {
    if (Operation::parameter_sums != 0) {
      Real totals[2] = {};
      for (i64 lane = 0; lane < strip.count; ++lane) {
        for (int p = 0; p < Operation::parameter_sums; ++p)
          totals[p] = add_to_parameter(p, totals[p], strip.at(context, lane, i), states.get(lane));
      }
      for (int p = 0; p < Operation::parameter_sums; ++p) sums[p * strip.length + i] += totals[p];
    }
    KILN_INDEPENDENT
    for (i64 lane = 0; lane < strip.count; ++lane) {
      const i64 offset = strip.start + strip.offset(lane, i);
      const Element<Real> e = keeps_strip_terms ? Element<Real>{load(context.KILN_OUTPUT, offset)}
                                                : with_term(strip.at(context, lane, i), states.get(lane));
      store(context.KILN_OUTPUT, offset, Operation::result(e, states.get(lane)));
    }
  }
  for (i64 lane = 0; lane < strip.count; ++lane)
    write_target(args, first_row + lane, strip.start + strip.offset(lane, 0), strip.step, states.get(lane));
}
