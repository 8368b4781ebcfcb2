#include "launch/call.h"

#include <algorithm>
#include <array>

#include "core/capture.h"
#include "core/element.h"
#include "launch/steps/call_record.h"
#include "launch/trace.h"
#include "launch/warm/notes.h"

namespace kiln::launch {
namespace {

void check_capture(OpName op, const Storage& storage) {
  check_has_values(op, storage);
  const Capture* capture = Capture::active();
  if (capture == nullptr || capture->device() == storage.device()) return;
  fail(op,
       "cannot be captured in a Graph on {}, because the tensor is on {}; move it before the capture, or set "
       "the graph's device",
       capture->device(), storage.device());
}

/// The host's side of a recorded copy must be pinned, or be data of the step's own, which is a constant.
void record_transfer(Capture& capture, const Tensor& to, Tensor from) {
  constexpr OpName op = "copy";
  const Device device = capture.device();
  if (to.device().is_cpu() && from.device().is_cuda()) check_host_may_read(op, from);
  check_capture(op, *impl(to).storage);
  if (to.numel() == 0) return;
  if (from.device() != device && capture.was_made_aside(*impl(from).storage)) {
    const CapturePause pause;
    Tensor constant = allocate_strided(to.shape(), to.stride(), to.dtype(), device);
    transfer(constant, from);
    from = std::move(constant);
  }
  const TensorImpl& source = impl(from);
  if (!source.storage->is_pinned()) check_capture(op, *source.storage);
  capture.keep(*impl(to).storage);
  capture.keep(*source.storage);
  const auto copy = [](std::span<const Tensor> tensors) {
    const TensorImpl& target = impl(tensors[0]);
    const TensorImpl& origin = impl(tensors[1]);
    const std::size_t bytes = origin.numel * element_size(origin.dtype);
    backend::current_stream(target.device)
        .submit(backend::Copy{target.data(), target.device, origin.data(), origin.device, bytes,
                              origin.storage->is_pinned()});
  };
  if (!defer("transfer", {written(to), from}, copy)) copy(std::array{to, from});
}

}  // namespace

void Call::add_slot(Role role, DType dtype) {
  if (!signature_.add(role, dtype))
    fail(definition_.name, "a kernel takes at most {} arguments", int{Signature::max_slots});
}

// Inlined, the view is written in place; copied, its small fields would stall the wide loads that move it.
[[gnu::always_inline]] inline void Call::add_view(Role role, const View& view) {
  if (view_count_ == jit::max_operands)
    fail(definition_.name, "a kernel takes at most {} tensors", jit::max_operands);
  add_slot(role, view.dtype);
  views_[view_count_++] = view;
  if (role != Role::output) input_count_ = view_count_;
}

void Call::use(Storage& storage) {
  if (storage.device() != stream_.device()) {
    fail(definition_.name, "expected all tensors on one device, got {} and {}", stream_.device(),
         storage.device());
  }
  const bool may_be_captured = backend::any_capture();
  if (may_be_captured) check_capture(definition_.name, storage);
  if (may_be_captured || storage.device().is_cuda()) storage.mark_use(stream_);
}

Call& Call::view(Role role, const Tensor& tensor, Layout layout, std::int64_t shift) {
  const TensorImpl& self = impl(tensor, definition_.name);
  use(*self.storage);
  const std::uint64_t start =
      reinterpret_cast<std::uintptr_t>(self.data()) + shift * element_size(self.dtype);
  add_view(role, {start, layout, self.dtype, false});
  tensors_[signature_.size() - 1] = &self;
  return *this;
}

Call& Call::counter(Layout layout, std::int64_t start) {
  add_view(Role::counter, {static_cast<std::uint64_t>(start), layout, int64, true});
  return *this;
}

Call& Call::number(Scalar value, DType dtype) {
  add_slot(Role::number, dtype);
  numbers_[number_count_] = 0;
  write_element(&numbers_[number_count_++], dtype, value);
  return *this;
}

Call& Call::table(const Tensor& tensor) {
  const TensorImpl& self = impl(tensor, definition_.name);
  use(*self.storage);
  add_slot(Role::table, self.dtype);
  tensors_[signature_.size() - 1] = &self;
  tables_[table_count_++] = self.data();
  return *this;
}

Call& Call::written_table(const Tensor& tensor) {
  written_tables_ |= std::uint64_t{1} << signature_.size();
  return table(tensor);
}

Call& Call::promoted(DType dtype) {
  signature_.set_promoted(dtype);
  return *this;
}

Call& Call::attribute(int i, std::int32_t value) {
  signature_.set_attribute(i, value);
  return *this;
}

Call& Call::serial_in_slices() {
  has_slices_ = true;
  return serial();
}

Call& Call::serial() {
  is_serial_ = true;
  return *this;
}

void Call::note() { note_use(definition_, signature_); }

void Call::push_context(const Kernel& kernel, Arguments& arguments) const {
  arguments.push_pointer(stream_.fault_word());
  arguments.push(kernel.fault_tag);
  for (int i = 0; i < table_count_; ++i) arguments.push_pointer(tables_[i]);
  for (int i = 0; i < number_count_; ++i) arguments.push(numbers_[i]);
}

void Call::run(const Dims& shape, std::optional<DimMask> reduced) {
  Recording* const recording = Recording::active();
  if (recording != nullptr && recording->keeps_steps())
    return CallRecord::keep(*recording, *this, shape, reduced);
  Space space;
  classify(shape, views(), input_count_, reduced, space);
  note_use(definition_, signature_, space.needs_launch ? space.variant : jit::Variant{});
  const ThreadOptions& options = thread_options();
  if (options.general_only) space.variant = {};
  if (recording != nullptr) {
    if (space.needs_launch) recording->note_kernel(definition_, signature_, space.variant);
    return;
  }

  FoundKernel found{};
  if (space.needs_launch) found = find_kernel(definition_, signature_, space.variant, stream_.device());
  if (options.traces != nullptr)
    trace({definition_, signature_, stream_.device(), shape, views(), input_count_, &space, found});
  if (space.needs_launch) submit(*found.kernel, space);
}

void Call::submit(const Kernel& kernel, Space& space) {
  if (space.rank > jit::max_axes) {
    // Only an operation that splits each dimension in two, as repeat does, gets here: the host walks the last
    // axis.
    const Axis& last = space.axes[--space.rank];
    space.outputs /= last.size;
    const auto move = [&](std::int64_t steps) {
      for (int i = 0; i < view_count_; ++i) {
        views_[i].start +=
            steps * last.strides[i] * (views_[i].is_counter ? 1 : element_size(views_[i].dtype));
      }
    };
    for (std::int64_t step = 0; step < last.size; ++step) {
      submit(kernel, space);
      move(1);
    }
    move(-last.size);
    space.outputs *= last.size;
    ++space.rank;
    return;
  }
  Arguments arguments;
  push_context(kernel, arguments);
  for (const View& view : views()) arguments.push(view.start);
  const Job job{kernel, space, views(), input_count_, stream_, arguments, is_serial_, has_slices_};
  if (stream_.device().is_cuda()) return run_on_cuda(job);
  run_on_cpu(job);
}

void Call::launch_template(const Geometry& geometry, std::span<const std::byte> own) {
  note();
  const Device device = stream_.device();
  const bool is_empty = device.is_cuda() ? std::count(geometry.grid.begin(), geometry.grid.end(), 0U) != 0
                                         : geometry.tasks == 0;
  if (Recording* recording = Recording::active()) {
    if (is_empty) return;
    if (recording->keeps_steps()) return CallRecord::keep(*recording, *this, geometry, own);
    return recording->note_kernel(definition_, signature_, {});
  }
  const FoundKernel found = is_empty ? FoundKernel{} : find_kernel(definition_, signature_, {}, device);
  if (thread_options().traces != nullptr) trace({definition_, signature_, device, {}, {}, 0, nullptr, found});
  if (is_empty) return;

  Arguments arguments;
  push_context(*found.kernel, arguments);
  if (arguments.words().size() + own.size() / 8 > Arguments::capacity)
    fail(definition_.name, "too many launch arguments");
  arguments.push_words(own);
  const std::int64_t threads =
      is_serial_ ? 1 : std::min<std::int64_t>(geometry.tasks, cpu_threads_for(geometry.cycles));
  count_launch();
  stream_.submit(backend::Launch{.function = found.kernel->function,
                                 .arguments = arguments.words(),
                                 .tasks = geometry.tasks,
                                 .threads = static_cast<int>(threads),
                                 .grid = geometry.grid,
                                 .block = geometry.block,
                                 .shared_bytes = geometry.shared_bytes});
}

void transfer(const Tensor& to, const Tensor& from, bool non_blocking) {
  if (Capture* capture = Capture::active()) return record_transfer(*capture, to, from);
  const TensorImpl& target = impl(to);
  const TensorImpl& source = impl(from);
  for (const Storage* storage : {target.storage, source.storage}) check_has_values("copy", *storage);
  backend::Stream& stream = backend::current_stream(target.device.is_cuda() ? target.device : source.device);
  const bool pinned =
      stream.device().is_cuda() && (target.storage->is_pinned() || source.storage->is_pinned());
  if (target.numel != 0) {
    for (Storage* storage : {target.storage, source.storage}) {
      if (storage->device().is_cuda()) storage->mark_use(backend::current_stream(storage->device()));
      if (storage->is_pinned() && pinned) storage->mark_use(stream);
    }
    const std::size_t bytes = target.numel * element_size(target.dtype);
    stream.submit(backend::Copy{target.data(), target.device, source.data(), source.device, bytes, pinned});
  }
  // Waiting is also how an error that an earlier kernel found reaches the reader of its result.
  const bool reads_gpu = source.device.is_cuda() && target.device.is_cpu();
  if (pinned ? !non_blocking : reads_gpu) stream.synchronize();
}

std::array<std::uint32_t, 3> grid_of(std::int64_t blocks, std::int64_t rows) {
  return {static_cast<std::uint32_t>(std::min<std::int64_t>(blocks, INT32_MAX)),
          static_cast<std::uint32_t>(rows), 1};
}

}  // namespace kiln::launch
