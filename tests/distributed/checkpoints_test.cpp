#include "distributed/ranks.h"
#include "io/scratch.h"

namespace kiln::test {
namespace {

TEST_CASE_FIXTURE(ScratchFolder,
                  "a checkpoint gives each rank its own generators back, and all the same schedule") {
  const auto rank = static_cast<std::uint64_t>(group().rank());
  Net net(0);
  optim::SGD optimizer(net.parameters(), {.lr = 1});
  optim::ExponentialLR schedule(optimizer, 0.5);
  const Generator noise;
  const nn::CheckpointParts parts{
      {"model", net}, {"optimizer", optimizer}, {"schedule", schedule}, {"noise", noise}};
  noise.set_state({10 + rank, 20 + rank});
  manual_seed(30 + rank);
  schedule.step();
  // Only rank 0's folder is used.
  distributed::save_checkpoint(group(), path("run"), parts, {{"epoch", tensor(3)}});
  noise.manual_seed(0);
  manual_seed(0);
  schedule.step();

  CHECK_ERROR(distributed::load_checkpoint(group(), path("run"), net, optimizer), "'noise'");
  CHECK(distributed::load_checkpoint(group(), path("run"), parts).size() == 1);
  CHECK(noise.initial_seed() == 10 + rank);
  CHECK(noise.get_state().offset == 20 + rank);
  CHECK(get_rng_state().seed == 30 + rank);
  CHECK(schedule.last_epoch() == 1);
  CHECK(optimizer.lr() == 0.5);
}

TEST_CASE("gradients are averaged once through activation checkpoints, and after a leaf's hook") {
  const Tensor input = batch(0, group().rank(), group().size());
  std::vector<Tensor> gradients;
  for (const bool is_checkpointed : {false, true}) {
    Net net(0);
    const distributed::DistributedDataParallel ddp(net, group(), {.bucket_cap_mb = 0});
    net.output.bias.register_hook([](const Tensor& grad) { return full_like(grad, group().rank() + 1); });
    ddp.prepare_forward();
    const auto run = [&](const Tensor& x) {
      return is_checkpointed ? checkpoint_activations(net, x) : net(x);
    };
    // Both calls use the same parameters.
    loss_of(run(input) + run(input * 2)).backward();
    expect_close(net.output.bias.grad(), full_like(net.output.bias, (group().size() + 1) / 2.0));
    gradients.push_back(net.hidden.weight.grad());
  }
  expect_equal(gradients[1], gradients[0]);
  for (const Tensor& other : group().all_gather(gradients[1]).unbind()) expect_equal(other, gradients[1]);
}

}  // namespace
}  // namespace kiln::test
