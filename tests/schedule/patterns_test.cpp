// Norms and attention that are spelled out. Each expected value is what the same steps give eagerly.

#include <kiln/graph.h>
#include <kiln/schedule.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "support/schedule.h"
#include "support/testing.h"

namespace kiln::test {
namespace {

using Spelling = std::function<Tensor()>;

constexpr double hidden_score = -std::numeric_limits<double>::infinity();
constexpr double lowest_score = std::numeric_limits<float>::lowest();

/// Captures the steps with no other pass, and compares a replay with an eager run.
ScheduleReport replayed_with_patterns(const Spelling& spelling, double tolerance) {
  const WithPasses passes("0,+dead,+patterns");
  const ScheduleTrace trace;
  Tensor result;
  const Graph graph([&] { result = spelling(); });
  graph.replay();
  const Tensor expected = spelling();
  expect_close(result, expected, Tolerance{tolerance, tolerance});
  expect_layout(result, expected.shape(), expected.stride());
  return trace.reports().at(0);
}

/// The names of the steps that are left.
std::string steps_with_patterns(const Spelling& spelling, double tolerance = 1e-5) {
  std::string names;
  for (const std::string& step : replayed_with_patterns(spelling, tolerance).steps)
    names += (names.empty() ? "" : " ") + step.substr(0, step.find(':'));
  return names;
}

/// Why nothing was replaced.
std::string pattern_refusal(const Spelling& spelling) {
  const PassReport pass = replayed_with_patterns(spelling, 0).passes.at(1);
  CHECK(pass.changes == 0);
  return pass.notes.empty() ? "no match" : pass.notes[0].substr(pass.notes[0].find(": ") + 2);
}

TEST_CASE("patterns: each spelling of an RMS norm becomes one row kernel") {
  manual_seed(1);
  const Tensor x = randn({2, 3, 20});
  const Tensor w = randn({20});
  const Spelling spellings[] = {[&] { return w * (x * (x.pow(2).mean(-1, true) + 1e-2).rsqrt()); },
                                [&] { return x / (1e-2 + x.square().mean(-1, true)).sqrt() * w; },
                                [&] { return ((x * x).sum(-1, true) / 20 + 1e-2).pow(-0.5) * x * w; },
                                [&] { return x * (1 / (x * x).mean(-1).unsqueeze(-1).sqrt()) * w; },
                                [&] {
                                  return (x * (x.pow(2).mean({1, 2}, true) + 1e-2).rsqrt()) * x[0];
                                },
                                [&] {
                                  const Tensor heads = x.transpose(0, 1);
                                  return heads * (heads.pow(2).mean(-1, true) + 1e-2).rsqrt() * w;
                                }};
  for (const Spelling& spelling : spellings) CHECK(steps_with_patterns(spelling) == "rms_norm");

  const Tensor half = x.to(bfloat16);
  const Tensor half_weight = w.to(bfloat16);
  const auto llama = [&] {
    const Tensor wide = half.to(float32);
    return half_weight * (wide * (wide.pow(2).mean(-1, true) + 1e-2).rsqrt()).to(bfloat16);
  };
  const auto t5 = [&] {
    return half_weight * (half * (half.to(float32).pow(2).mean(-1, true) + 1e-2).rsqrt()).to(bfloat16);
  };
  CHECK(steps_with_patterns(llama, 1e-2) == "rms_norm");
  CHECK(steps_with_patterns(t5, 1e-2) == "rms_norm");
}

TEST_CASE("patterns: a norm keeps what its kernel cannot do") {
  manual_seed(2);
  const Tensor x = randn({4, 4});
  const Tensor w = randn({4});
  const auto rms = [](const Tensor& t) { return t * (t.pow(2).mean(-1, true) + 1e-2).rsqrt(); };
  CHECK(steps_with_patterns([&] { return rms(x) * w.unsqueeze(1); }) == "rms_norm mul");
  CHECK(steps_with_patterns([&] { return rms(x) * w + w; }) == "rms_norm add");
  CHECK(steps_with_patterns([&] { return rms(x).t() * w; }) == "rms_norm mul");
  CHECK(steps_with_patterns([&] { return rms(x[0]) * rms(x[1]); }) == "rms_norm rms_norm");
  const auto in_place = [&] {
    const Tensor y = x + 1;
    return y.mul_((y.pow(2).mean(-1, true) + 1e-2).rsqrt()).mul_(w);
  };
  CHECK(steps_with_patterns(in_place) == "add rms_norm copy mul");
}

TEST_CASE("patterns: each spelling of a layer norm becomes one row kernel") {
  manual_seed(3);
  const Tensor x = randn({2, 3, 20}) + 3;
  const Tensor w = randn({20});
  const Tensor b = randn({20});
  constexpr VarOptions biased{.correction = 0, .keepdim = true};
  const Spelling spellings[] = {
      [&] { return w * ((x - x.mean(-1, true)) / (x.var(-1, biased) + 1e-2).sqrt()) + b; },
      [&] {
        const auto [variance, mean] = var_mean(x, -1, biased);
        return (x - mean) * (variance + 1e-2).rsqrt() * w + b;
      },
      [&] {
        const Tensor mean = x.mean(-1, true);
        return b + (x - mean) / ((x - mean).pow(2).mean(-1, true) + 1e-2).sqrt() * w;
      },
      [&] {
        const Tensor centred = x - x.mean(-1, true);
        return centred * ((centred * centred).mean(-1, true) + 1e-2).rsqrt() * w + b;
      }};
  for (const Spelling& spelling : spellings) CHECK(steps_with_patterns(spelling) == "layer_norm");
}

TEST_CASE("patterns: what only looks like a norm is left as it is") {
  manual_seed(4);
  const Tensor x = randn({4, 4});
  const Tensor y = randn({4, 4});
  const auto scale = [](const Tensor& t, int dim = -1) { return (t.pow(2).mean(dim, true) + 1e-2).rsqrt(); };
  const Spelling others[] = {
      [&] { return y * scale(x); },
      [&] { return x.t() * scale(x); },
      [&] { return x * scale(x).t(); },
      [&] { return x / scale(x); },
      [&] { return x * (x.pow(2).sum(-1, true) / 3).rsqrt(); },
      [&] { return (x - x.mean(-1, true)) / x.var(-1, {.keepdim = true}).sqrt(); },
      [&] { return (x - x.mean(0, true)) / x.var(-1, {.correction = 0, .keepdim = true}).sqrt(); },
      [&] {
        const Tensor changing = x.clone();
        const Tensor before = scale(changing);
        return changing.add_(1) * before;
      }};
  for (const Spelling& other : others) CHECK(pattern_refusal(other) == "no match");
  CHECK(pattern_refusal([&] { return x * scale(x, 0); }) == "its rows are not runs in memory");
  Tensor held;
  CHECK(pattern_refusal([&] { return x * (held = scale(x)); }) == "a value inside it is needed elsewhere");
  const auto shared = [&] {
    const Tensor factor = scale(x);
    return x * factor + factor;
  };
  CHECK(pattern_refusal(shared) == "a value inside it is needed elsewhere");
  const Tensor large = (x * 1000).to(float16);
  CHECK(pattern_refusal([&] { return large * scale(large); }).starts_with("its steps in float16"));
}

struct AttentionInputs {
  AttentionInputs() {
    manual_seed(5);
    q = randn({2, 5, 4, 8}).transpose(1, 2);
    k = randn({2, 7, 4, 8}).transpose(1, 2);
    v = randn({2, 7, 4, 8}).transpose(1, 2);
    seen = rand({2, 1, 5, 7}) > 0.4;
    // One query sees no key.
    seen[1][0][2].fill_(false);
    hidden = seen.logical_not();
  }

  Tensor scores() const { return q.matmul(k.transpose(-1, -2)); }
  Tensor weigh(const Tensor& logits) const { return logits.softmax(-1).matmul(v); }
  Tensor added(double number) const { return where(seen, 0.0, number); }

  Tensor q, k, v, seen, hidden;
};

bool is_only_attention(const std::string& names) {
  return names.ends_with("attention") && names.find("matmul") == std::string::npos;
}

TEST_CASE("patterns: each spelling of attention becomes one kernel") {
  const AttentionInputs in;
  const Spelling spellings[] = {
      [&] { return in.weigh(in.scores()); },
      [&] { return in.weigh(in.scores() / std::sqrt(8.0)); },
      [&] { return in.weigh(in.scores().mul_(0.3)); },
      [&] { return in.weigh((in.q * 0.5).matmul(in.k.transpose(-1, -2) / 3)); },
      [&] { return in.weigh(in.scores() / full({}, 3.0)); },
      [&] { return (0.3 * in.q[0][0].matmul(in.k[0][0].t())).softmax(-1).clone().matmul(in.v[0][0]); }};
  for (const Spelling& spelling : spellings) CHECK(steps_with_patterns(spelling) == "attention");
}

TEST_CASE("patterns: a query that sees no key keeps its NaN, or its uniform weights") {
  const AttentionInputs in;
  for (const double number : {hidden_score, lowest_score, -1e9}) {
    CAPTURE(number);
    const Tensor mask = in.added(number);
    CHECK(in.weigh(in.scores() + mask).isnan().any().item<bool>() == (number == hidden_score));
    const Spelling spellings[] = {
        [&] { return in.weigh(in.scores() * 0.3 + mask); },
        [&] { return in.weigh((mask + in.scores()) * 0.5); },
        [&] { return in.weigh((in.scores() * 20).masked_fill_(in.hidden, number)); },
        [&] { return in.weigh(where(in.seen, in.scores(), full({}, number))); },
        [&] { return in.weigh(where(in.hidden, number, in.scores())); }};
    for (const Spelling& spelling : spellings) CHECK(is_only_attention(steps_with_patterns(spelling, 1e-4)));
  }
  const Tensor causal = ones({5, 7}, {.dtype = bool_}).tril();
  const Tensor padding = in.added(lowest_score);
  const auto gpt2 = [&] { return in.weigh(where(causal, in.scores(), lowest_score) + padding); };
  CHECK(is_only_attention(steps_with_patterns(gpt2)));
}

TEST_CASE("patterns: decomposed attention, with its safe softmax, needs no copy") {
  const AttentionInputs in;
  const Tensor mask = in.added(hidden_score);
  const auto decomposed = [&] {
    const auto merged = [](const Tensor& t) { return t.contiguous().flatten(0, 1); };
    const Tensor scores =
        merged(in.q * 0.6).bmm(merged(in.k.transpose(-1, -2) * 0.6)).view({2, 4, 5, 7}) + mask;
    const Tensor weights = scores.softmax(-1);
    const Tensor is_empty = scores.eq(hidden_score).logical_not().any(-1, true).logical_not();
    return merged(where(is_empty, zeros_like(weights), weights)).bmm(merged(in.v)).view({2, 4, 5, 8});
  };
  CHECK(steps_with_patterns(decomposed) == "attention");
}

TEST_CASE("patterns: attention in a half type may take its softmax in float32") {
  const AttentionInputs in;
  const Tensor q = in.q.to(bfloat16);
  const Tensor k = in.k.to(bfloat16).transpose(-1, -2);
  const Tensor v = in.v.to(bfloat16);
  const auto with_casts = [&] { return (q.matmul(k) * 0.25).softmax(-1, float32).to(bfloat16).matmul(v); };
  CHECK(steps_with_patterns(with_casts, 3e-2) == "attention");
  const Tensor mask = in.added(-1e4).to(bfloat16);
  CHECK(pattern_refusal([&] { return (q.matmul(k) + mask).softmax(-1).matmul(v); }) ==
        "it adds its mask in a half type");
}

TEST_CASE("patterns: what only looks like attention is left as it is") {
  const AttentionInputs in;
  CHECK(pattern_refusal([&] { return in.scores().softmax(-2).matmul(in.v); }) == "no match");
  CHECK(pattern_refusal([&] { return in.weigh(in.scores().tanh()); }) == "no match");
  CHECK(pattern_refusal([&] {
          return in.weigh(in.scores().masked_fill(in.hidden, -2));
        }).starts_with("the number that replaces"));
  Tensor held;
  CHECK(pattern_refusal([&] { return (held = in.scores().softmax(-1)).matmul(in.v); }) ==
        "a value inside it is needed elsewhere");
  const auto overwritten = [&] {
    const Tensor keys = in.k + 1;
    const Tensor scores = in.q.matmul(keys.transpose(-1, -2));
    return scores.softmax(-1).matmul(keys.mul_(2));
  };
  CHECK(pattern_refusal(overwritten) == "an input is overwritten before its last step");
}

TEST_CASE("patterns: layers share the mask that is made for their attention") {
  const AttentionInputs in;
  const Tensor mask = in.added(hidden_score);
  const auto two_layers = [&] {
    const Tensor first = in.weigh(in.scores() + mask);
    return in.weigh(first.matmul(in.k.transpose(-1, -2)) + mask);
  };
  CHECK(steps_with_patterns(two_layers, 1e-4) == "amax mul add attention attention");
}

TEST_CASE("patterns: a conversion is dropped only where it undoes a widening") {
  const Tensor x = arange(300.0) / 7;
  const Tensor half = x.to(bfloat16);
  CHECK(steps_with_patterns([&] { return half.to(float32).view({3, 100}).t().to(bfloat16); }, 0) == "copy");
  CHECK(pattern_refusal([&] { return x.to(bfloat16).to(float32); }) == "no match");
  CHECK(pattern_refusal([&] { return half.to(float32).to(float16); }) == "no match");
}

TEST_CASE("patterns: grouped heads are not repeated") {
  const AttentionInputs in;
  const Tensor keys = in.k.narrow(1, 0, 2);
  const Tensor values = in.v.narrow(1, 1, 2);
  const auto repeated = [](const Tensor& t) {
    return t.unsqueeze(2).expand({2, 2, 2, 7, 8}).reshape({2, 4, 7, 8});
  };
  const auto attend = [&](const Tensor& k, const Tensor& v) {
    return nn::functional::scaled_dot_product_attention(in.q, k, v, {.attn_mask = in.seen});
  };
  CHECK(steps_with_patterns([&] { return attend(repeated(keys), repeated(values)); }) == "attention");
  const auto spelled = [&] {
    return in.q.matmul(repeated(keys).transpose(-1, -2)).softmax(-1).matmul(repeated(values));
  };
  CHECK(steps_with_patterns(spelled) == "attention");

  // These heads alternate, where the kernel's are neighbours.
  CHECK(pattern_refusal([&] {
          return attend(keys.repeat({1, 2, 1, 1}), values.repeat({1, 2, 1, 1}));
        }) == "no match");
  CHECK(pattern_refusal([&] { return attend(repeated(keys), in.v); }) == "no match");
  Tensor held;
  CHECK(pattern_refusal([&] { return attend(held = repeated(keys), repeated(values)); }) ==
        "the repeated heads are needed elsewhere");
  const auto overwritten = [&] {
    const Tensor cache = keys.clone();
    const Tensor before = repeated(cache);
    return attend(before, repeated(cache.add_(1)));
  };
  CHECK(pattern_refusal(overwritten) == "their source is overwritten before it");
}

}  // namespace
}  // namespace kiln::test
