#include "finetune/run.h"

#include <fmt/core.h>
#include <kiln/data_parallel.h>
#include <kiln/kiln.h>

#include <cmath>
#include <cstdio>
#include <filesystem>
#include <optional>
#include <stdexcept>
#include <vector>

#include "common/join_ranks.h"
#include "common/progress.h"
#include "finetune/data.h"
#include "finetune/identity.h"
#include "finetune/learner.h"
#include "finetune/score.h"
#include "finetune/stop.h"

namespace finetune {
namespace {

using kiln::examples::Progress;
using kiln::examples::Stopwatch;

/// One rank's part of a run. Without mpirun it is the whole.
class Run {
 public:
  explicit Run(const Settings& settings) : settings_(settings) {
    if (evaluated_.is_training())
      throw std::runtime_error("eval.pt2 was exported in training mode; call eval() before exporting it");
    evaluated_.share_weights(trained_);
    // The ranks need different dropout masks.
    kiln::manual_seed(settings.seed + (std::uint64_t{1} << 32) * group_.rank());
  }

  Outcome go() {
    if (!resume()) {
      // A path that cannot be written should not cost any training.
      save();
      report("before training");
    } else if (step_ == steps_) {
      report("nothing is left to train, unless with --restart");
    }

    stop_step_ = settings_.stop_after ? step_ + *settings_.stop_after : steps_;
    while (step_ < steps_) {
      train_epoch();
      if (!is_stopping_ || step_ == steps_) continue;
      say(fmt::format("stopped after step {} of {}; the same command resumes", step_, steps_));
      return Outcome::stopped;
    }
    if (group_.rank() == 0) trained_.save(settings_.output);
    say("saved the weights in " + settings_.output);
    return Outcome::finished;
  }

 private:
  /// The rest of the epoch, or up to a stop.
  void train_epoch() {
    const std::int64_t length = dealer_.steps_per_epoch();
    const std::int64_t start = step_ / length * length;
    const std::string title = fmt::format("epoch {}/{}", step_ / length + 1, settings_.epochs);
    if (step_ == start) epoch_loss_ = 0;
    const auto done = [&] { return static_cast<double>(step_ - start) / static_cast<double>(length); };
    const auto note = [&] {
      return fmt::format("loss {:.4f}", epoch_loss_ / static_cast<double>(step_ - start));
    };

    std::optional<Progress> progress;
    if (group_.rank() == 0) progress.emplace(title, done());
    while (step_ < start + length && !is_stopping_) {
      train_step();
      if (progress && progress->is_due()) progress->draw(done(), note());
    }
    progress.reset();
    if (step_ == start + length) report(title + "  " + note());
  }

  void train_step() {
    const Share share = dealer_.share(step_);
    const double loss = learner_.step(training_.batch(share.rows), share.weight);
    ++step_;

    // Signals and clocks differ between the ranks, but all must save and stop together.
    const bool wants_stop = is_stop_requested || step_ == stop_step_;
    const bool wants_save = since_save_.seconds() >= settings_.save_every;
    const std::vector<double> sums =
        sum_over_ranks({loss, wants_stop ? 1.0 : 0.0, wants_save ? 1.0 : 0.0}, group_);
    check_finite(sums[0]);
    epoch_loss_ += sums[0] / group_.size();
    is_stopping_ = sums[1] > 0;
    if (is_stopping_ || sums[2] > 0 || step_ == steps_) save();
  }

  void report(const std::string& title) {
    learner_.share_buffers();
    const Score held_out = score(evaluated_, held_out_, settings_.batch, group_);
    check_finite(held_out.loss);
    say(fmt::format("{}  held-out loss {:.4f}, accuracy {:.2f}%", title, held_out.loss,
                    100 * held_out.accuracy));
  }

  void check_finite(double loss) const {
    if (std::isfinite(loss)) return;
    throw std::runtime_error(fmt::format("the loss is {} at step {}; {}look for NaN or infinity in the data",
                                         loss, step_,
                                         step_ > 1 ? "use --restart with a lower --lr, or " : ""));
  }

  kiln::nn::CheckpointParts parts() {
    kiln::nn::CheckpointParts all = learner_.parts();
    all.emplace_back("identity", identity_);
    return all;
  }

  void save() {
    const kiln::NamedTensors extra{{"step", kiln::tensor(step_)},
                                   {"epoch_loss", kiln::tensor(epoch_loss_, {.dtype = kiln::float64})}};
    kiln::distributed::save_checkpoint(group_, settings_.checkpoint, parts(), extra);
    since_save_ = {};
  }

  bool resume() {
    const std::string& path = settings_.checkpoint;
    // Another machine may not see rank 0's file.
    const kiln::Tensor exists = kiln::tensor(std::filesystem::exists(path), {.device = "cpu"});
    if (settings_.restart || !group_.broadcast(exists).item<bool>()) return false;
    try {
      const kiln::NamedTensors extra = kiln::distributed::load_checkpoint(group_, path, parts());
      step_ = extra["step"].item<std::int64_t>();
      epoch_loss_ = extra["epoch_loss"].item<double>();
      if (step_ < 0 || step_ > steps_) throw std::runtime_error(fmt::format("it claims {} steps", step_));
    } catch (const std::exception& error) {
      throw std::runtime_error(
          fmt::format("cannot resume from '{}': {}\nname another file with --checkpoint, or overwrite this "
                      "one with --restart",
                      path, error.what()));
    }
    say(fmt::format("resuming from {} after step {} of {}", path, step_, steps_));
    return true;
  }

  void say(const std::string& line) const {
    if (group_.rank() != 0) return;
    fmt::print("{}\n", line);
    std::fflush(stdout);
  }

  const Settings settings_;
  const kiln::distributed::ProcessGroup group_ = kiln::examples::join_ranks(settings_.device);
  kiln::Model trained_ = kiln::load_model(settings_.folder + "/train.pt2");
  kiln::Model evaluated_ = kiln::load_model(settings_.folder + "/eval.pt2");
  const Dataset training_{settings_.folder + "/train.safetensors", trained_};
  const Dataset held_out_{settings_.folder + "/eval.safetensors", evaluated_};
  Identity identity_{settings_};
  Dealer dealer_{training_.size(), settings_.batch, settings_.seed, group_};
  const std::int64_t steps_ = settings_.epochs * dealer_.steps_per_epoch();
  Learner learner_{trained_, group_, settings_, steps_};

  std::int64_t step_ = 0;
  std::int64_t stop_step_ = 0;
  bool is_stopping_ = false;
  /// The sum over the epoch's steps so far.
  double epoch_loss_ = 0;
  Stopwatch since_save_;
};

}  // namespace

Outcome run(const Settings& settings) { return Run(settings).go(); }

}  // namespace finetune
