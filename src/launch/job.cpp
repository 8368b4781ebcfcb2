#include "launch/job.h"

namespace kiln::launch {

ReductionArguments::ReductionArguments(const Job& job, std::int64_t splits, std::int64_t group,
                                       std::int64_t packs) {
  const Space& space = job.space;
  if (splits > 1) {
    const std::size_t bytes = splits * space.outputs * job.kernel.accumulator_bytes;
    partials_.reset(Storage::allocate(bytes, job.stream.device(), Storage::Kind::cached, 0));
  }
  Arguments& arguments = job.arguments;
  arguments.push(space.outputs);
  arguments.push(space.count);
  arguments.push(splits);
  pass_ = &arguments.push(1);
  arguments.push_pointer(partials_ ? partials_->data() : nullptr);
  group_ = &arguments.push(group);
  arguments.push(packs);
  arguments.push(space.reduced_rank);
  arguments.push(space.kept_rank());
}

}  // namespace kiln::launch
