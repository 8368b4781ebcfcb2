// softmax(query @ key.mT * scale + mask) @ value, read backwards from the second product.

#include "ops/nn/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/promotion.h"
#include "launch/attention.h"
#include "launch/steps/product_work.h"
#include "launch/steps/rows_work.h"
#include "schedule/passes/patterns/factors.h"
#include "schedule/passes/patterns/masks.h"
#include "schedule/places.h"

namespace kiln::schedule {
namespace {

using launch::ProductWork;
using launch::RowOperation;
using launch::RowsWork;

/// Wider heads leave the kernel's tiles, and two products are quicker.
constexpr std::int64_t max_head_width = 256;

class SpelledAttention {
 public:
  explicit SpelledAttention(const Search& search) : match(search), search_(search) {}

  bool read(int step, const Dims& batch) {
    const std::optional<Factors> second = factors_at(search_.plan, step, batch);
    if (!second || second->alpha != 1) return false;
    const std::optional<Value> scores = read_softmax(second->left);
    const std::optional<Factors> first = scores ? read_scores(*scores, 1, scores->place.dtype) : std::nullopt;
    if (!first) return false;
    scale *= first->alpha;
    query = read_operand(first->left, step, true);
    key = read_operand(transposed(first->right), step, true);
    value = read_operand(second->right, step, false);
    return true;
  }

  Match match;
  Value query;
  Value key;
  Value value;
  double scale = 1;
  std::vector<Masking> maskings;
  bool gives_zeros = false;
  std::string_view obstacle;

 private:
  /// The scores, given the weights.
  std::optional<Value> read_softmax(const Value& weights) {
    const Maker maker = match.maker_of(weights);
    if (maker.step != no_step) match.take(maker.step);
    if (is_float_copy(maker, weights.place.dtype)) return read_softmax(maker.arguments[0]);
    if (maker.is("where") && match.number_in(maker.arguments[1]) == 0.0) {
      std::optional<Value> scores = read_softmax(maker.arguments[2]);
      gives_zeros = true;
      return scores && says_all_hidden(maker.arguments[0], *scores, false) ? scores : std::nullopt;
    }
    const int step = search_.order.last_writer(weights.place, weights.at);
    const RowsWork* rows = step != no_step ? search_.plan.steps()[step].bare<RowsWork>() : nullptr;
    if (rows == nullptr ||
        (rows->operation != RowOperation::softmax && rows->operation != RowOperation::masked_softmax))
      return std::nullopt;
    const std::vector<Place>& operands = search_.plan.steps()[step].operands;
    const Place& result = operands[RowsWork::result];
    if (!is_reshaped(weights.place, result) || rows->first != result.shape.size() - 1 ||
        result.shape.back() != weights.place.shape.back())
      return std::nullopt;
    if (result.shape.size() > weights.place.shape.size()) match.finer_shape = result.shape;
    match.take(step);
    gives_zeros = rows->operation == RowOperation::masked_softmax;
    Value scores{operands[RowsWork::input], step};
    scores.place.shape = weights.place.shape;
    scores.place.strides = weights.place.strides;
    return scores;
  }

  /// Whether the value is `(scores == -inf).all(-1)`, or its negation, however that is written.
  bool says_all_hidden(const Value& condition, const Value& scores, bool is_negated,
                       bool is_reduced = false) {
    const Maker maker = match.maker_of(condition);
    if (maker.step == no_step) return false;
    match.take(maker.step);
    if (maker.is("logical_not")) return says_all_hidden(maker.arguments[0], scores, !is_negated, is_reduced);
    if (!is_reduced) {
      return maker.is(is_negated ? "any" : "all") &&
             maker.reduced == DimMask{1} << (scores.place.shape.size() - 1) &&
             says_all_hidden(maker.arguments[0], scores, is_negated, true);
    }
    return maker.is(is_negated ? "ne" : "eq") && match.are_same(maker.arguments[0], scores) &&
           match.number_in(maker.arguments[1]) == -std::numeric_limits<double>::infinity();
  }

  /// The first product. Before the softmax the value is multiplied by `factor`, and rounded to `narrowest`.
  std::optional<Factors> read_scores(const Value& scores, double factor, DType narrowest) {
    const DType dtype = scores.place.dtype;
    if (scores.place.role != Role::input || compute_dtype(dtype) != compute_dtype(narrowest))
      return std::nullopt;
    if (dtype != compute_dtype(dtype) && narrowest != float16) narrowest = dtype;
    const Maker maker = match.maker_of(scores);
    std::optional<Factors> factors;
    if (maker.step == no_step) {
      const int step = search_.order.last_writer(scores.place, scores.at);
      factors = factors_at(search_.plan, step, batch_of(scores.place.shape));
      if (!factors || !is_reshaped(scores.place, search_.plan.steps()[step].operands[ProductWork::out]) ||
          factors->right.place.shape.back() != scores.place.shape.back())
        return std::nullopt;
      match.take(step);
      scale = factor;
      return factors;
    }
    if (is_float_copy(maker, dtype)) {
      factors = read_scores(maker.arguments[0], factor, narrowest);
    } else if (const std::optional<Scaled> scaled = match.scaled_by(maker)) {
      factors = read_scores(scaled->value, factor * scaled->factor, narrowest);
    } else if (maker.is("add") || maker.is("add", "alpha")) {
      factors = read_sum(maker, factor, narrowest);
    } else if (maker.is("masked_fill") || maker.is("where")) {
      factors = read_fill(maker, factor, narrowest);
    }
    if (factors) match.take(maker.step);
    return factors;
  }

  std::optional<Factors> read_sum(const Maker& sum, double factor, DType narrowest) {
    const std::optional<double> alpha = sum.is("add") ? 1 : match.number_in(sum.arguments[2]);
    for (int i = 0; alpha && i < (sum.is("add") ? 2 : 1); ++i) {
      // The sums that a mask was made of could be followed without end.
      if (sum.arguments[1 - i].place.role != Role::input || ++sums_seen_ > 8) continue;
      std::optional<Factors> factors = read_scores(sum.arguments[i], factor, narrowest);
      if (!factors) continue;
      // A row that is masked throughout comes out uniform in a half type, where the kernel keeps its scores.
      if (narrowest != compute_dtype(narrowest)) obstacle = "it adds its mask in a half type";
      maskings.push_back({Masking::Kind::adds, sum.arguments[1 - i], factor * *alpha});
      return factors;
    }
    return std::nullopt;
  }

  std::optional<Factors> read_fill(const Maker& fill, double factor, DType narrowest) {
    const bool is_where = fill.is("where");
    const bool fills_first = is_where && match.number_in(fill.arguments[1]).has_value();
    const std::optional<double> number = match.number_in(fill.arguments[fills_first ? 1 : 2]);
    const Value& condition = fill.arguments[is_where ? 0 : 1];
    if (!number || condition.place.role != Role::input || condition.place.dtype != bool_) return std::nullopt;
    std::optional<Factors> factors = read_scores(fill.arguments[fills_first ? 2
                                                                : is_where  ? 1
                                                                            : 0],
                                                 factor, narrowest);
    if (!factors) return std::nullopt;
    const double held = rounded_to(search_.plan.steps()[fill.step].loop->outputs[0].dtype, *number);
    maskings.push_back({is_where && !fills_first ? Masking::Kind::fills_unless : Masking::Kind::fills_where,
                        condition, rounded_to(narrowest, held * factor)});
    return factors;
  }

  /// Sees through scales, and through the copies that a batched product needs and the kernel does not.
  Value read_operand(const Value& operand, int last, bool may_scale) {
    const Maker maker = match.maker_of(operand);
    std::optional<Scaled> source = may_scale ? match.scaled_by(maker) : std::nullopt;
    if (maker.is("copy")) source = {maker.arguments[0], 1};
    if (!source || source->value.place.dtype != operand.place.dtype ||
        !match.lasts_until(source->value, last) ||
        (has_dense_rows(operand.place) && !has_dense_rows(source->value.place)))
      return operand;
    scale *= source->factor;
    return read_operand(source->value, last, may_scale);
  }

  const Search& search_;
  int sums_seen_ = 0;
};

std::string_view obstacle_to_attending(const SpelledAttention& spelled, int step, DType dtype) {
  if (!spelled.obstacle.empty()) return spelled.obstacle;
  const Dims& keys = spelled.key.place.shape;
  if (std::max(keys.back(), spelled.value.place.shape.back()) > max_head_width ||
      std::max(product(keys), product(spelled.query.place.shape)) / keys.back() > launch::most_attention_rows)
    return "its heads are too large";
  if (compute_dtype(spelled.query.place.dtype) != compute_dtype(dtype)) return "it mixes dtypes";
  if (!std::isnormal(static_cast<float>(spelled.scale))) return "its scale is out of range";
  if (const std::string_view obstacle = obstacle_to_masking(spelled.maskings); !obstacle.empty())
    return obstacle;
  std::vector<Value> inputs{spelled.query, spelled.key, spelled.value};
  for (const Masking& masking : spelled.maskings) inputs.push_back(masking.mask);
  return spelled.match.obstacle(step, inputs);
}

std::vector<Step> record_attention(Plan& plan, const SpelledAttention& spelled, const Step& last) {
  launch::Recording& recording = plan.recording;
  const Place& out = last.operands[ProductWork::out];
  const DType dtype = spelled.query.place.dtype == out.dtype ? out.dtype : compute_dtype(out.dtype);
  int made = no_buffer;
  std::vector<Step> steps = plan.record(last, [&] {
    const auto tensor = [&](const Value& value) { return recording.tensor_at(value.place).to(dtype); };
    const Tensor mask = record_mask(recording, spelled.maskings, spelled.gives_zeros, compute_dtype(dtype));
    const Tensor result = ops::attend(tensor(spelled.query), tensor(spelled.key), tensor(spelled.value),
                                      {.attn_mask = mask, .scale = spelled.scale}, {});
    made = recording.place_of(result.to(out.dtype)).buffer;
  });
  // Both results are new and contiguous.
  for_each_place(steps.back(), [&](Place& place) {
    if (place.buffer != made) return;
    place.buffer = out.buffer;
    place.offset += out.offset;
  });
  return steps;
}

/// Most products are refused here, at little cost.
bool may_follow_softmax(const Search& search, int step) {
  constexpr int max_steps_between = 4;
  const Place* read = &search.plan.steps()[step].operands[ProductWork::a];
  for (int i = 0; i <= max_steps_between; ++i) {
    step = search.order.last_writer(*read, step);
    if (step == no_step) return false;
    const Step& writer = search.plan.steps()[step];
    if (const RowsWork* rows = writer.bare<RowsWork>())
      return rows->operation <= RowOperation::masked_softmax;
    if (!writer.is_loop() ||
        (writer.loop->definition->name != "copy" && writer.loop->definition->name != "where"))
      return false;
    read = &writer.loop->arguments.back();
  }
  return false;
}

}  // namespace

void find_attention(Search& search, int step) {
  const Step& last = search.plan.steps()[step];
  if (last.bare<ProductWork>() == nullptr || !may_follow_softmax(search, step)) return;
  const Place& out = last.operands[ProductWork::out];
  // `bmm` merges the batch and the heads, which a mask or a view keeps apart.
  std::optional<SpelledAttention> spelled;
  for (Dims batch = batch_of(out.shape);;) {
    SpelledAttention attempt(search);
    const bool is_read = attempt.read(step, batch);
    const Dims finer = batch_of(attempt.match.finer_shape);
    if (is_read) spelled.emplace(std::move(attempt));
    if (finer.size() <= batch.size() || finer.size() > (is_read ? 2 : 3) || product(finer) != product(batch))
      break;
    batch = finer;
  }
  if (!spelled) return;
  if (const std::string_view obstacle = obstacle_to_attending(*spelled, step, out.dtype); !obstacle.empty())
    return search.refuse("attention", obstacle);
  search.replace(step, record_attention(search.plan, *spelled, last), "attention");
}

}  // namespace kiln::schedule
