#include <bit>
#include <vector>

#include "launch/job.h"

namespace kiln::launch {
namespace {

using jit::Form;

/// About ten microseconds: several times what waking a thread costs.
constexpr double cycles_per_thread = 32768;
/// A strip adds its blocks one after another, so a longer column is split, and the splits are added pairwise.
constexpr std::int64_t max_rows_per_split = 1 << 15;
/// Fewer would spend more on the partial results than on the rows.
constexpr std::int64_t min_rows_per_split = 32;

void push_cpu_axes(const Job& job) {
  for (int d = 0; d < job.space.rank; ++d) {
    const Axis& axis = job.space.axes[d];
    job.arguments.push(axis.size);
    job.arguments.push(0);
    for (std::size_t i = 0; i < job.views.size(); ++i) job.arguments.push(axis.strides[i]);
  }
}

void submit(const Job& job, std::int64_t tasks, int threads) {
  count_launch();
  job.stream.submit(backend::Launch{.function = job.kernel.function,
                                    .arguments = job.arguments.words(),
                                    .tasks = tasks,
                                    .threads = static_cast<int>(std::min<std::int64_t>(threads, tasks))});
}

int threads_worth_starting(const Job& job) {
  // An operation on a vector of elements takes about a cycle, and so does a load or a store.
  const double cycles_each = 0.25 * static_cast<double>(job.kernel.element_cost + job.views.size());
  return cpu_threads_for(cycles_each * static_cast<double>(job.space.outputs) *
                         static_cast<double>(job.space.count));
}

int threads_for(const Job& job) { return job.is_serial ? 1 : threads_worth_starting(job); }

/// A kernel whose task is a slice. Its arguments are a kernel whose task is an element, the elements in a
/// slice, and that kernel's own arguments.
void run_slices(const std::uint64_t* arguments, std::int64_t begin, std::int64_t end) {
  const auto size = static_cast<std::int64_t>(arguments[1]);
  std::bit_cast<backend::CpuKernel>(arguments[0])(arguments + 2, begin * size, end * size);
}

/// Returns false, and launches nothing, where threads would collide or gain nothing.
bool try_slices(const Job& job) {
  const Axis& slowest = job.space.axes[job.space.rank - 1];
  const auto threads = static_cast<int>(std::min<std::int64_t>(threads_worth_starting(job), slowest.size));
  if (threads == 1 || slowest.strides[0] == 0) return false;
  std::vector<std::uint64_t> words{reinterpret_cast<std::uintptr_t>(job.kernel.function),
                                   static_cast<std::uint64_t>(job.space.outputs / slowest.size)};
  words.insert(words.end(), job.arguments.words().begin(), job.arguments.words().end());
  count_launch();
  job.stream.submit(backend::Launch{.function = reinterpret_cast<backend::Function>(&run_slices),
                                    .arguments = words,
                                    .tasks = slowest.size,
                                    .threads = threads});
  return true;
}

void run_cpu_map(const Job& job) {
  const Form form = job.kernel.variant.form;
  if (form != Form::contiguous) {
    job.arguments.push(job.space.rank);
    push_cpu_axes(job);
  }
  if (job.has_slices && form != Form::tiled && try_slices(job)) return;
  submit(job, form == Form::tiled ? tile_count(job.space, jit::cpu_tile) : job.space.outputs,
         threads_for(job));
}

void run_cpu_reduction(const Job& job) {
  const Space& space = job.space;
  const int threads = threads_for(job);
  const bool by_columns = job.kernel.variant.form == Form::columns;
  const std::int64_t run = space.axes[space.reduced_rank].size;
  const std::int64_t pieces =
      by_columns ? space.outputs / run * divide_up(run, jit::cpu_columns) : space.outputs;

  // With few pieces, each thread takes an equal split of every one.
  std::int64_t splits =
      pieces >= 8 * threads ? 1 : std::clamp<std::int64_t>(space.count / min_rows_per_split, 1, threads);
  if (by_columns) splits *= divide_up(space.count, splits * max_rows_per_split);

  ReductionArguments arguments(job, splits);
  push_cpu_axes(job);
  submit(job, pieces * splits, threads);
  if (splits == 1) return;
  arguments.start_second_pass();
  submit(job, space.outputs, cpu_threads_for(8.0 * static_cast<double>(space.outputs * splits)));
}

}  // namespace

int cpu_threads_for(double cycles) {
  if (cycles < 2 * cycles_per_thread) return 1;
  return static_cast<int>(std::min<double>(backend::cpu_threads(), cycles / cycles_per_thread));
}

void run_on_cpu(const Job& job) {
  if (job.kernel.variant.form == Form::scalar) return submit(job, 1, 1);
  if (job.space.reduced_rank > 0) return run_cpu_reduction(job);
  run_cpu_map(job);
}

}  // namespace kiln::launch
