// A manifest from before cross entropy, topk, cat and sums of halves had their own kernels still names all
// that they run. This asks which kernels its bundle would hold, since building it would take long.

#include <set>

#include "launch/warm/catalogue.h"
#include "support/testing.h"

namespace kiln::test {
namespace {

constexpr std::string_view earlier_manifest = R"(# kiln manifest 1
copy(bfloat16) -> bfloat16
copy(bfloat16) -> float32
copy(float32) -> bfloat16
cross_entropy(int64, number int64, table bfloat16, table bfloat16, counter int64, number int64, number int64) -> bfloat16, float32 with 2
cross_entropy.backward(int64, number int64, table bfloat16, counter int64, bfloat16, float32) -> bfloat16 with 2
embedding(counter int64, int64, number int64, number int64, number int64, table bfloat16) -> bfloat16
fill(number float32) -> bfloat16
fill(number float32) -> float32
gather(counter int64, int64, number int64, number int64, number int64, table bfloat16) -> bfloat16
index_add(counter int64, int64, number int64, number int64, number int64, table float32, bfloat16, number float32)
log_softmax(table bfloat16, table bfloat16, table bfloat16, table bfloat16, table bfloat16, table bfloat16, number float32) as bfloat16
log_softmax.backward(table bfloat16, table bfloat16, table bfloat16, table bfloat16, table bfloat16, table bfloat16, number float32) as bfloat16
scatter_add(counter int64, int64, number int64, number int64, number int64, table float32, bfloat16, number float32)
sort(table bfloat16, table int32, table int64, table int32, table int64) as bfloat16
)";

TEST_CASE("an earlier manifest has the kernels of cross entropy, topk, cat and half sums") {
  launch::Manifest manifest;
  manifest.add_text(earlier_manifest, "the earlier manifest");
  std::set<std::string> bundled;
  for (const auto& choice : kernels_for(manifest, on_cuda() ? jit::Platform::cuda : jit::Platform::cpu))
    bundled.insert(make_recipe(*choice.definition, choice.signature).name);

  const Tensor table = Random(1).dense({10, 600}, bfloat16).requires_grad_();
  const Tensor index = tensor({3, 3, 7});
  const LaunchTrace trace;
  const Tensor logits = embedding(index, table);
  cross_entropy(logits, index).backward();
  const NoGradGuard no_grad;
  cross_entropy(logits, index);
  table.index_add_(0, index, logits);
  cat({logits, logits}).topk(2);
  REQUIRE_FALSE(trace.records().empty());
  for (const LaunchRecord& record : trace.records())
    CHECK_MESSAGE(bundled.contains(record.recipe), record.recipe);
}

}  // namespace
}  // namespace kiln::test
