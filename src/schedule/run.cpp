#include "schedule/run.h"

#include <algorithm>
#include <numeric>

#include "backends/errors.h"
#include "jit/settings.h"
#include "launch/steps/call_record.h"
#include "launch/steps/epilogue.h"
#include "launch/trace.h"
#include "launch/warm/side_by_side.h"
#include "schedule/places.h"
#include "schedule/watchers.h"

namespace kiln::schedule {
namespace {

class Run {
 public:
  Run(const Plan& plan, std::span<const Binding> bindings)
      : plan_(plan),
        storages_(plan.recording.buffers.size()),
        addresses_(storages_.size()),
        blocks_(plan.blocks.size()) {
    backend::Stream& stream = backend::current_stream(plan.device());
    const auto bind = [&](int buffer, Storage* storage) {
      storages_[buffer] = storage;
      addresses_[buffer] = storage->data();
      if (plan.device().is_cuda()) storage->mark_use(stream);
    };
    for (std::size_t i = 0; i < storages_.size(); ++i) {
      if (Storage* storage = plan.recording.buffers[i].storage) bind(static_cast<int>(i), storage);
    }
    for (const Binding& binding : bindings) bind(binding.buffer, binding.storage);
  }

  void step(int position) {
    const Step& step = plan_.steps()[position];
    for_each_place(step, [&](const Place& place) {
      if (storages_[place.buffer] == nullptr) give_memory(place.buffer);
    });
    std::optional<GeneralKernelsGuard> general;
    if (step.is_general) general.emplace();
    step.work ? run_work(step) : launch::CallRecord::run(*step.loop, addresses_, plan_.device());
    if (blocks_.size() == 1) return;
    for_each_place(step, [&](const Place& place) {
      const int block = plan_.is_temporary(place) ? plan_.homes[place.buffer].block : -1;
      if (block >= 0 && plan_.blocks[block].last == position) blocks_[block] = Tensor();
    });
  }

 private:
  void give_memory(int buffer) {
    const Home& home = plan_.homes[buffer];
    Tensor& block = blocks_[home.block];
    if (!block.defined()) block = allocate("schedule", plan_.blocks[home.block].bytes, uint8, plan_.device());
    storages_[buffer] = impl(block).storage;
    addresses_[buffer] = storages_[buffer]->data() + home.offset;
  }

  Tensor tensor_at(const Place& place) const {
    if (place.buffer == no_buffer) return launch::tensor_on(nullptr, 0, place, plan_.device());
    Storage* storage = storages_[place.buffer];
    return launch::tensor_on(storage, addresses_[place.buffer] - storage->data(), place, plan_.device());
  }

  void run_work(const Step& step) {
    tensors_.clear();
    for (const Place& place : step.operands) tensors_.push_back(tensor_at(place));
    if (!step.loop) {
      step.work->run(tensors_);
    } else if (step.loop_is_prologue) {
      for_each_operand(*step.loop, [&](const Place& place) { tensors_.push_back(tensor_at(place)); });
      const std::span all(tensors_);
      step.work->run_with_prologue(all.first(step.operands.size()),
                                   {*step.loop, all.subspan(step.operands.size())});
    } else {
      const auto epilogue = std::make_shared<const launch::LoopEpilogue>(*step.loop, addresses_);
      if (Capture* capture = Capture::active()) capture->stream().keep(epilogue);
      if (!step.work->run_with_epilogue(tensors_, epilogue->for_kernel()))
        launch::CallRecord::run(*step.loop, addresses_, plan_.device());
    }
    tensors_.clear();
  }

  const Plan& plan_;
  /// For each buffer.
  std::vector<Storage*> storages_;
  std::vector<char*> addresses_;
  std::vector<Tensor> blocks_;
  std::vector<Tensor> tensors_;
};

std::vector<launch::NeededKernel> rehearse(const Plan& plan) {
  launch::Recording rehearsal(plan.device(), true);
  Capture(plan.device(), &rehearsal).run([&] {
    std::vector<Tensor> stand_ins;
    std::vector<Binding> bindings;
    for (const Buffer& buffer : plan.recording.buffers) {
      if (!buffer.is_visible || buffer.storage != nullptr) continue;
      stand_ins.push_back(allocate("schedule", buffer.bytes, uint8, plan.device()));
      bindings.push_back(
          {static_cast<int>(&buffer - plan.recording.buffers.data()), impl(stand_ins.back()).storage});
    }
    Run run(plan, bindings);
    for (int i = 0; i < plan.step_count(); ++i) {
      rehearsal.origin = &plan.steps()[i];
      run.step(i);
    }
  });
  return std::move(rehearsal.needed_kernels);
}

}  // namespace

void run_plan(const Plan& plan, std::span<const Binding> bindings, bool may_profile) {
  Run run(plan, bindings);
  const bool is_timed = may_profile && ScheduleWatchers::is_profiling();
  for (int i = 0; i < plan.step_count(); ++i) {
    try {
      is_timed ? ScheduleWatchers::time(plan, plan.steps()[i], [&] { run.step(i); }) : run.step(i);
      if (plan.after_step) plan.after_step(plan.steps()[i]);
    } catch (const OutOfMemoryError&) {
      throw;
    } catch (const Error& error) {
      const std::string origin = plan.origin_of(plan.steps()[i]);
      if (origin.empty()) throw;
      fail("forward", "in {}: {}", origin, error.what());
    }
  }
}

std::unique_ptr<backend::CaptureStream> keep_launches(const Plan& plan, std::span<const Binding> bindings) {
  Capture capture(plan.device());
  capture.run([&] { run_plan(plan, bindings); });
  capture.stream().finish();
  return capture.take_stream();
}

std::vector<MissingKernel> load_kernels(const Plan& plan) {
  const std::vector<launch::NeededKernel> needed = rehearse(plan);
  // Each use's kernel, as a position among the distinct ones.
  std::vector<const launch::NeededKernel*> distinct;
  std::vector<std::size_t> kernel_of;
  for (const launch::NeededKernel& kernel : needed) {
    const auto same = std::find_if(distinct.begin(), distinct.end(), [&](const launch::NeededKernel* other) {
      return other->definition == kernel.definition && other->signature == kernel.signature &&
             other->variant == kernel.variant;
    });
    kernel_of.push_back(same - distinct.begin());
    if (same == distinct.end()) distinct.push_back(&kernel);
  }
  if (distinct.empty()) return {};
  // Templates take the longest to compile, so they start first.
  std::vector<std::size_t> order(distinct.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_partition(order.begin(), order.end(),
                        [&](std::size_t i) { return distinct[i]->variant == jit::Variant{}; });

  std::vector<std::exception_ptr> errors(distinct.size());
  launch::side_by_side(distinct.size(), backend::with_kiln_errors(jit::compile_jobs), [&](std::size_t turn) {
    const launch::NeededKernel& kernel = *distinct[order[turn]];
    try {
      launch::load_kernel(*kernel.definition, kernel.signature, kernel.variant, plan.device());
    } catch (const Error&) {
      errors[order[turn]] = std::current_exception();
    }
  });
  std::vector<MissingKernel> missing;
  for (std::size_t i = 0; i < needed.size(); ++i) {
    if (errors[kernel_of[i]])
      missing.push_back({static_cast<const Step*>(needed[i].origin), errors[kernel_of[i]]});
  }
  return missing;
}

void note_kernels(const Plan& plan) { rehearse(plan); }

}  // namespace kiln::schedule
