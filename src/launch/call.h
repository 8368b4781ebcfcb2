#pragma once

#include "core/tensor_impl.h"
#include "launch/job.h"

namespace kiln::launch {

/// How a template of its own is launched.
struct Geometry {
  /// On the CPU: the tasks to share out, and roughly what they cost together.
  std::int64_t tasks = 1;
  double cycles = 0;
  /// On a GPU. A grid with a zero launches nothing, as zero tasks do.
  std::array<std::uint32_t, 3> grid{1, 1, 1};
  std::array<std::uint32_t, 3> block{jit::cuda_block_threads, 1, 1};
  std::uint32_t shared_bytes = 0;
};

/// For a kernel whose blocks go on to further tasks when the grid is too small for them all.
std::array<std::uint32_t, 3> grid_of(std::int64_t blocks, std::int64_t rows = 1);

/// One use of a definition: give it the arguments, outputs last, then run it. The operation has made its
/// checks, and all tensors are on the device. Tensors and `Dims` are not copied, so they must outlive the
/// run.
///
///     Call(definition, device).input(a).number(2.5, float32).output(result).map(result.shape());
class Call {
 public:
  Call(const Definition& definition, Device device)
      : definition_(definition), stream_(backend::current_stream(device)) {}
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  Call& input(const Tensor& tensor) { return input(tensor, impl(tensor).layout()); }
  /// The tensor's memory in another layout, starting `shift` elements from its first. Strides may be
  /// negative.
  Call& input(const Tensor& tensor, Layout layout, std::int64_t shift = 0) {
    return view(Role::input, tensor, layout, shift);
  }
  Call& output(const Tensor& tensor) { return output(tensor, impl(tensor).layout()); }
  Call& output(const Tensor& tensor, Layout layout, std::int64_t shift = 0) {
    return view(Role::output, tensor, layout, shift);
  }
  /// An int64 input with no memory, whose value is `start` plus the offset that the layout gives.
  Call& counter(Layout layout, std::int64_t start = 0);
  /// The kernel gets the value converted to `dtype`, which is not a half type.
  Call& number(Scalar value, DType dtype);
  /// An input, or a number as `number_dtype`.
  Call& operand(const Operand& value, DType number_dtype) {
    return value.is_tensor() ? input(value.tensor()) : number(value.number(), number_dtype);
  }
  /// A tensor that the kernel addresses itself. A template must get every tensor in this way, and never as an
  /// address among its own arguments, because a schedule gives tensors their memory later.
  Call& table(const Tensor& tensor);
  /// A table that a template writes, and may read too. A schedule takes the other tables to be only read.
  Call& written_table(const Tensor& tensor);

  Call& promoted(DType dtype);
  Call& attribute(int i, std::int32_t value);
  /// Keeps the CPU to one thread, for a kernel whose effects may collide.
  Call& serial();
  /// The same, where effects cannot collide across a dimension along which the first argument, a counter,
  /// moves. If the slowest axis is one of those, threads share out whole slices of it.
  Call& serial_in_slices();

  /// Computes each element of `shape`.
  void map(const Dims& shape) { run(shape, std::nullopt); }
  /// Reduces over those dimensions of `shape`. The outputs' layouts have size 1 there, or lack leading ones.
  void reduce(const Dims& shape, DimMask reduced) { run(shape, reduced); }
  /// Runs a recipe with a template of its own. `own` is that template's struct from templates/arguments/.
  template <class Own>
  void run_template(const Geometry& geometry, const Own& own) {
    static_assert(std::is_class_v<Own> && std::is_trivially_copyable_v<Own> && alignof(Own) == 8);
    static_assert(sizeof(Own) < Arguments::capacity * 8);
    launch_template(geometry, std::as_bytes(std::span(&own, 1)));
  }
  /// The same for a template that takes only tables and numbers.
  void run_template(const Geometry& geometry) { launch_template(geometry, {}); }
  /// Tells the manifest of a kernel whose work may be done without it, as by a vendor library. A kernel that
  /// stands in for another at some shapes is a companion instead; see `Definition`.
  void note();

 private:
  friend class CallRecord;

  void add_slot(Role role, DType dtype);
  void add_view(Role role, const View& view);
  Call& view(Role role, const Tensor& tensor, Layout layout, std::int64_t shift);
  void use(Storage& storage);
  void push_context(const Kernel& kernel, Arguments& arguments) const;
  void run(const Dims& shape, std::optional<DimMask> reduced);
  void launch_template(const Geometry& geometry, std::span<const std::byte> own);
  void submit(const Kernel& kernel, Space& space);
  std::span<const View> views() const { return {views_, static_cast<std::size_t>(view_count_)}; }

  const Definition& definition_;
  backend::Stream& stream_;
  Signature signature_;
  bool is_serial_ = false;
  bool has_slices_ = false;
  int view_count_ = 0;
  int input_count_ = 0;
  int number_count_ = 0;
  int table_count_ = 0;
  View views_[jit::max_operands];
  std::uint64_t numbers_[Signature::max_slots];
  const void* tables_[Signature::max_slots];
  /// For a schedule: the tensor in each slot that has one, and a bit for each slot that is a written table.
  const TensorImpl* tensors_[Signature::max_slots];
  std::uint64_t written_tables_ = 0;
};

/// Copies a dense tensor's bytes to one of the same layout and dtype on any device. Unless `non_blocking`, a
/// copy from a GPU has arrived, and one from the host has left, when this returns.
void transfer(const Tensor& to, const Tensor& from, bool non_blocking = false);

}  // namespace kiln::launch
