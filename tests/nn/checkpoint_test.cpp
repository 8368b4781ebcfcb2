#include <stdexcept>

#include "io/scratch.h"
#include "model/files.h"

namespace kiln::test {
namespace {

/// A class of a user's, which can fail half way through a load.
struct Tally {
  NamedTensors state_dict() const { return {{"count", tensor(count)}}; }
  void load_state_dict(const NamedTensors& state) {
    count = state["count"].item<int>();
    if (count == refused) throw std::domain_error("refused");
  }

  int count = 0;
  int refused = -1;
};

struct WholeRun {
  nn::CheckpointParts parts() {
    return {{"model", net},     {"optimizer", optimizer}, {"schedule", schedule},
            {"scaler", scaler}, {"noise", noise},         {"tally", tally}};
  }

  void train() {
    for (int step = 0; step < 3; ++step, ++tally.count) {
      optimizer.zero_grad();
      scaler.scale(net(randn({4, 3}, {.generator = noise}) + rand({4, 3})).sum()).backward();
      scaler.step(optimizer);
      scaler.update();
      schedule.step();
    }
  }

  nn::Linear net{3, 2};
  optim::AdamW optimizer{net.parameters(), {.lr = 0.1}};
  optim::SequentialLR schedule{
      optimizer, {optim::LinearLR(optimizer), optim::CosineAnnealingLR(optimizer, 9)}, {4}};
  amp::GradScaler scaler{{.init_scale = 8, .growth_interval = 2}};
  Generator noise;
  Tally tally;
};

class RunFiles : public ScratchFolder {
 public:
  /// Equal bytes mean equal state in every part.
  std::string bytes_of(WholeRun& run) const {
    nn::save_checkpoint(path("probe"), run.parts());
    return contents("probe");
  }
};

TEST_CASE_FIXTURE(RunFiles, "a run with a schedule, a scaler and generators resumes bit for bit") {
  manual_seed(1);
  WholeRun run;
  run.train();
  nn::save_checkpoint(path("run"), run.parts(), {{"epoch", tensor(4)}});
  const Tensor weight = run.net.weight.detach().clone();
  run.train();
  const std::string expected = bytes_of(run);

  WholeRun resumed;
  CHECK(nn::load_checkpoint(path("run"), resumed.parts())["epoch"].item<int>() == 4);
  resumed.train();
  CHECK(bytes_of(resumed) == expected);
  CHECK(resumed.scaler.get_scale() == 64);

  CHECK(nn::read_checkpoint(path("run"), "extra")["epoch"].item<int>() == 4);
  expect_equal(nn::read_checkpoint(path("run"), "model")["weight"], weight.cpu());
  resumed.net.load(path("run"));
  expect_equal(resumed.net.weight, weight);
}

TEST_CASE_FIXTURE(RunFiles, "a checkpoint whose parts differ or do not fit changes nothing") {
  manual_seed(1);
  WholeRun saved;
  saved.train();
  nn::save_checkpoint(path("run"), saved.parts());
  nn::save_checkpoint(path("two"), saved.net, saved.optimizer);
  WholeRun run;
  const std::string fresh = bytes_of(run);

  CHECK_ERROR(nn::load_checkpoint(path("two"), run.parts()), "no part named 'schedule'",
              "'model', 'optimizer'");
  CHECK_ERROR(nn::load_checkpoint(path("run"), run.net, run.optimizer), "'noise'", "ignore_other_parts");
  run.tally.refused = 3;
  CHECK_THROWS_AS(nn::load_checkpoint(path("run"), run.parts()), std::domain_error);
  run.tally.refused = -1;
  // The optimizer is loaded after the other parts.
  optim::SGD other_kind(run.net.parameters());
  nn::CheckpointParts parts = run.parts();
  parts[1] = {"optimizer", other_kind};
  CHECK_ERROR(nn::load_checkpoint(path("run"), parts), "the part 'optimizer'", "SGD");
  parts[1] = {"optimizer", std::as_const(run.optimizer)};
  CHECK_ERROR(nn::load_checkpoint(path("run"), parts), "'optimizer' is const");
  NamedTensors later = load_safetensors(path("run"));
  later.insert_or_assign("format_version", tensor(3));
  save(later, path("later.safetensors"));
  CHECK_ERROR(nn::load_checkpoint(path("later.safetensors"), run.parts()), "format version 3");
  CHECK(bytes_of(run) == fresh);

  nn::load_checkpoint(path("run"), {{"tally", run.tally}}, {.ignore_other_parts = true});
  CHECK(run.tally.count == 3);
  CHECK_ERROR(nn::save_checkpoint(path("bad"), {{"a.b", run.net}}), "no dot", "'a.b'");
  CHECK_ERROR(nn::save_checkpoint(path("bad"), {{"a", run.net}, {"a", run.tally}}), "two parts");
}

TEST_CASE_FIXTURE(RunFiles, "a module with state methods of its own is saved and loaded through them") {
  struct Averaged : nn::Module {
    NamedTensors state_dict() const { return {{"updates", tensor(updates)}}; }
    void load_state_dict(const NamedTensors& state) { updates = state["updates"].item<int>(); }
    int updates = 0;
  };
  Averaged average;
  average.updates = 7;
  nn::save_checkpoint(path("run"), {{"average", average}});
  Averaged resumed;
  nn::load_checkpoint(path("run"), {{"average", resumed}});
  CHECK(resumed.updates == 7);
}

// The file is from this step on a Linear(3, 2). Its extra tensor "next" is the weight after one more.
TEST_CASE("a checkpoint in the format of 0.2.0 resumes") {
  nn::Linear net(3, 2);
  optim::AdamW optimizer(net.parameters());
  const NamedTensors extra = nn::load_checkpoint(model_file("checkpoint-0.2.0.safetensors"), net, optimizer);
  CHECK(optimizer.lr() == 0.1);
  net(randn({4, 3})).sum().backward();
  optimizer.step();
  expect_close(net.weight.cpu(), extra["next"], Tolerance{0, 1e-5});
}

}  // namespace
}  // namespace kiln::test
