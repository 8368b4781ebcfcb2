#include <cmath>
#include <limits>

#include "generate/conversation.h"
#include "generate/sampler.h"
#include "generate/unicode.h"
#include "support/testing.h"

#if __has_include(<cuda.h>)
#include "cuda/simulation.h"
#endif

namespace kiln::test {
namespace {

using generate::Conversation;
using generate::Tokens;

Model decoder(const ModelOptions& options = {}) { return load_model(KILN_DECODER_FILE, options); }

std::vector<double> shares_drawn(generate::Sampling sampling) {
  constexpr int draws = 2000;
  const Tensor logits =
      tensor(std::vector{std::log(0.1F), std::log(0.6F), std::log(0.3F)}, {.device = Device()});
  generate::Sampler sampler(sampling);
  std::vector<double> shares(3);
  for (int i = 0; i < draws; ++i) shares.at(sampler.pick(logits)) += 1.0 / draws;
  return shares;
}

TEST_CASE("tokens are drawn with the probabilities that temperature and top-p leave") {
  const auto expect = [](const std::vector<double>& shares, const std::vector<double>& wanted) {
    for (int i = 0; i < 3; ++i) CHECK(std::abs(shares[i] - wanted[i]) <= (wanted[i] == 0 ? 0 : 0.035));
  };
  expect(shares_drawn({.temperature = 1}), {0.1, 0.6, 0.3});
  expect(shares_drawn({.temperature = 0.5}), {1 / 46.0, 36 / 46.0, 9 / 46.0});
  expect(shares_drawn({.temperature = 1, .top_p = 0.7}), {0, 2 / 3.0, 1 / 3.0});
  expect(shares_drawn({.temperature = 1e-300, .top_p = 1e-300}), {0, 1, 0});
  const Tensor broken =
      tensor(std::vector{1.0F, std::numeric_limits<float>::quiet_NaN()}, {.device = Device()});
  CHECK_THROWS(generate::Sampler({}).pick(broken));
}

TEST_CASE("a character is shown when its last byte has come") {
  generate::WholeCharacters characters;
  CHECK(characters.add("a\xF0\x9F") == "a");
  CHECK(characters.add("\x98").empty());
  CHECK(characters.add("\x80\xE7") == "\U0001F600");
  CHECK(characters.add("z\x80\xED\xA0") == "\uFFFDz\uFFFD\uFFFD\uFFFD");
  CHECK(characters.add("\xC3").empty());
  CHECK(characters.finish() == "\uFFFD");
}

TEST_CASE("a conversation that shares its weights holds no copy of them, packed or not") {
  const auto bytes = [] { return memory_stats().allocated_bytes; };
  Conversation first(decoder());
  first.read(Tokens{5});
  const Tensor expected = first.read(Tokens{6});
  first.rewind(1);

  const std::int64_t before = bytes();
  Model model = decoder();
  model.share_weights(first.model());
  Conversation second(std::move(model));
  second.read(Tokens{7});
  // Its cache has 4 kB, and the head alone 51 kB.
  CHECK(bytes() - before < 20'000);
  CHECK_FALSE(equal(second.read(Tokens{6}), expected));
  CHECK(equal(first.read(Tokens{6}), expected));
}

TEST_CASE("a narrow dtype goes to the KV cache, and to no other buffer") {
  Conversation narrow(decoder({.dtype = bfloat16}));
  int caches = 0;
  for (const auto& [name, buffer] : narrow.model().named_buffers()) {
    const bool is_cache = name.find("_cache") != std::string::npos;
    CHECK((buffer.dtype() == bfloat16) == is_cache);
    caches += is_cache ? 1 : 0;
  }
  CHECK(caches == 2);
  Conversation wide(decoder());
  for (const Tokens& token : {Tokens{5}, Tokens{6}, Tokens{7}}) {
    const Tensor expected = wide.read(token);
    CHECK((narrow.read(token) - expected).norm().item<double>() < 0.03 * expected.norm().item<double>());
  }
}

#if __has_include(<cuda.h>)
TEST_CASE("a step of decoding on a GPU is one launch of a graph") {
  SKIP_UNLESS(on_simulator(), "needs the simulated GPU");
  Conversation conversation(decoder());
  conversation.read(Tokens{5});
  conversation.read(Tokens{6});
  const DriverCounts counts;
  conversation.read(Tokens{7});
  CHECK(counts.of(&KilnSimCounters::graph_launches) == 1);
  CHECK(counts.of(&KilnSimCounters::launches) == 0);
}
#endif

}  // namespace
}  // namespace kiln::test
