#include "model/survey.h"

#include <algorithm>

#include "kiln/autograd.h"
#include "launch/warm/dry_run.h"
#include "model/analysis.h"
#include "model/interpreter.h"
#include "model/loading.h"
#include "model/samples.h"
#include "model/schedules.h"

namespace kiln::model {
namespace {

using launch::DryRun;
using launch::DryRunOptions;

/// Views, sizes and assertions have no kernels of their own, and an assertion may fail at every guess.
bool may_launch(const Node& node) {
  return node.kind == Node::Kind::operation && !makes_views(node) && !node.call_name.starts_with("sym_") &&
         node.call_name.find("assert") == std::string::npos;
}

class Survey {
 public:
  Survey(const LoadedProgram& loaded, launch::Notebook& notebook)
      : exported_(loaded.exported), tensors_(loaded.state), notebook_(notebook) {
    for (Tensor& tensor : tensors_) state_.push_back(&tensor);
  }

  /// The kernels of the nodes as they stand, which serve any size.
  void note_operations(const std::vector<Sample>& ordinary) {
    std::vector<Sample> samples = corner_samples(exported_);
    samples.insert(samples.end(), ordinary.begin(), ordinary.end());
    for (const Sample& sample : samples) {
      const bool is_example = &sample == &samples[samples.size() - ordinary.size()];
      for (const std::int64_t guess : {2, 1, 0, 40}) {
        const DryRunOptions options{.notes_variants = false, .notes_shapes = is_example, .guess = guess};
        const bool has_guessed = call(options, sample, Inputs::plain);
        if (!program().has_int8_weights) {
          const GradModeGuard with_gradients(true);
          for (const Inputs kind : {Inputs::as_exported, Inputs::tracked})
            call({.notes_variants = false, .guess = guess}, sample, kind);
        }
        if (!has_guessed) break;
      }
    }
    // The model may insist on what its data is, as on the length of a slice.
    for (std::int64_t guess = 3; guess <= 64 && first_missed() != nullptr; ++guess)
      call({.notes_variants = false, .guess = guess}, ordinary[0], Inputs::plain);
  }

  /// The fused kernels, and the variants that make all kernels quick.
  void note_schedules(const std::vector<Sample>& samples, jit::Platform platform) {
    Schedules schedules(program(), state_, Device());
    for (const Sample& sample : samples) {
      if (call({.platform = platform, .guess = 7}, sample, Inputs::plain, &schedules))
        call({.platform = platform, .guess = 1}, sample, Inputs::plain, &schedules);
    }
    const auto is_image = [](const Dims& sizes) { return sizes.size() == 4; };
    if (std::any_of(samples[0].begin(), samples[0].end(), is_image))
      call({.platform = platform, .guess = 7}, samples[0], Inputs::channels_last, &schedules);
  }

  /// A bundle that lacks a node's kernels would fail only once it has been shipped.
  void refuse_gaps(const io::Input& input) const {
    const Node* missed = first_missed();
    if (missed == nullptr) return;
    input.refuse(
        fmt::format("the kernels of {} cannot be found without real inputs ({}); record a run with "
                    "KILN_RECORD, and build the bundle from that manifest",
                    place_of(*missed), coverage_.last_error));
  }

 private:
  enum class Inputs : std::uint8_t { plain, channels_last, as_exported, tracked };

  const Program& program() const { return exported_.program; }

  const Node* first_missed() const {
    const Node* missed = nullptr;
    for_each_node(program().body, [&](const Node& node) {
      if (missed == nullptr && may_launch(node) && !coverage_.finished.contains(&node)) missed = &node;
    });
    return missed;
  }

  std::vector<Tensor> inputs_of_kind(const Sample& sample, Inputs kind) const {
    std::vector<Tensor> inputs = inputs_for(program(), sample);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      Tensor& input = inputs[i];
      const Slot& slot = program().slots[program().inputs[i].slot];
      if (program().inputs[i].is_number) continue;
      if (kind == Inputs::channels_last && input.dim() == 4) input = input.contiguous(channels_last);
      if (kind == Inputs::as_exported) input = input.to(*slot.exported_dtype);
      if (kind == Inputs::tracked && input.is_floating_point()) input = input.requires_grad_().clone();
    }
    return inputs;
  }

  /// Returns whether the call read any values.
  bool call(DryRunOptions options, const Sample& sample, Inputs kind, Schedules* schedules = nullptr) {
    options.notebook = &notebook_;
    const DryRun dry(options);
    try {
      const std::vector<Tensor> inputs = inputs_of_kind(sample, kind);
      // Callers copy outputs, to make them contiguous or to keep them.
      for (const Tensor& output : run_program(program(), state_, inputs, Device(), schedules, &coverage_))
        output.detach().clone({contiguous_format});
    } catch (const Error& error) {
      // The ranges allow sizes that some node refuses, such as an image that is smaller than a filter.
      coverage_.last_error = error.what();
    }
    // A buffer that a call wrote with gradients on would keep every call's tensors alive.
    for (Tensor& tensor : tensors_) {
      if (!tensor.is_leaf()) tensor = tensor.detach();
    }
    return dry.has_guessed();
  }

  const ExportedProgram& exported_;
  std::vector<Tensor> tensors_;
  std::vector<Tensor*> state_;
  launch::Notebook& notebook_;
  Coverage coverage_;
};

}  // namespace

void survey_model(const io::Input& input, const ModelOptions& options, launch::Notebook& notebook) {
  const NoGradGuard no_grad;
  const DryRun loading({.notebook = &notebook});
  const LoadedProgram loaded = load_program(input, options, Device());
  const std::vector<Sample> samples = ordinary_samples(loaded.exported);
  Survey survey(loaded, notebook);
  survey.note_operations(samples);
  survey.refuse_gaps(input);
  if (schedule::chosen_passes() == 0) return;
  for (const jit::Platform platform : {jit::Platform::cpu, jit::Platform::cuda})
    survey.note_schedules(samples, platform);
}

}  // namespace kiln::model
