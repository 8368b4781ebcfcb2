#include <cmath>

#include "distributed/ranks.h"
#include "kiln/extension.h"
#include "kiln/graph.h"
#include "support/testing.h"

namespace {

using namespace kiln;
using namespace kiln::test;
using distributed::ReduceOp;

constexpr ReduceOp all_reductions[] = {ReduceOp::sum, ReduceOp::mean, ReduceOp::min, ReduceOp::max};

/// Small enough to be exact in every dtype, and negative where the dtype can be.
double value_at(DType dtype, int rank, std::size_t index) {
  const auto value =
      static_cast<double>((index * 7 + index / 1000 + static_cast<std::size_t>(rank) * 3) % 11);
  if (dtype == bool_) return value < 4 ? 1 : 0;
  return dtype == uint8 ? value : value - 5;
}

double reduced_at(DType dtype, ReduceOp op, std::size_t index) {
  double result = value_at(dtype, 0, index);
  for (int rank = 1; rank < group().size(); ++rank) {
    const double next = value_at(dtype, rank, index);
    if (op == ReduceOp::min) {
      result = std::min(result, next);
    } else {
      result = op == ReduceOp::max || dtype == bool_ ? std::max(result, next) : result + next;
    }
  }
  return op == ReduceOp::mean ? result / group().size() : result;
}

template <class Formula>
Tensor tabulate(const Dims& shape, DType dtype, Device device, const Formula& formula) {
  std::size_t count = 1;
  for (const std::int64_t size : shape) count *= size;
  std::vector<double> values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = formula(i);
  return tensor(values, {.dtype = dtype, .device = device}).view(shape);
}

Tensor values_of(int rank, const Dims& shape, DType dtype, Device device = default_device()) {
  return tabulate(shape, dtype, device, [&](std::size_t i) { return value_at(dtype, rank, i); });
}

Tensor own_values(const Dims& shape, DType dtype, Device device = default_device()) {
  return values_of(group().rank(), shape, dtype, device);
}

void expect_reduced(const Tensor& actual, const Dims& shape, DType dtype, ReduceOp op,
                    Where where = Where()) {
  const Tensor expected =
      tabulate(shape, dtype, actual.device(), [&](std::size_t i) { return reduced_at(dtype, op, i); });
  // Only a mean over a number of ranks that is no power of two rounds.
  const bool rounds = op == ReduceOp::mean && (group().size() & (group().size() - 1)) != 0;
  const Tolerance tolerance{0, element_size(dtype) == 2 ? 0.1 : 1e-5};
  expect_close(actual, expected, rounds ? tolerance : exact, where);
}

/// `make(shape)` gives this rank's values in the layout under test.
template <class Make>
void check_all_collectives(const Dims& shape, DType dtype, const Make& make) {
  const int size = group().size();
  Dims stacked = shape;
  stacked.insert(0, size);
  for (const ReduceOp op : all_reductions) {
    if (op == ReduceOp::mean && !is_floating_point(dtype)) continue;
    const Tensor reduced = make(shape);
    group().all_reduce(reduced, op);
    expect_reduced(reduced, shape, dtype, op);

    const Tensor whole = make(stacked);
    const Tensor part = group().reduce_scatter(whole, op);
    expect_equal(whole, own_values(stacked, dtype, whole.device()));
    CHECK(part.device() == whole.device());
    // Put together again, the parts are the whole reduction.
    expect_reduced(group().all_gather(part[0]), stacked, dtype, op);
  }
  const Tensor copied = make(shape);
  group().broadcast(copied, size - 1);
  expect_equal(copied, values_of(size - 1, shape, dtype, copied.device()));

  const Tensor gathered = group().all_gather(make(shape));
  expect_shape(gathered, stacked);
  for (int rank = 0; rank < size; ++rank)
    expect_equal(gathered[rank], values_of(rank, shape, dtype, copied.device()));
}

TEST_CASE("every collective works on every dtype") {
  for (const DType dtype : all_dtypes) {
    CAPTURE(dtype);
    check_all_collectives({3, 5}, dtype, [&](const Dims& shape) { return own_values(shape, dtype); });
  }
}

TEST_CASE("every collective works on scalar and empty tensors, and on CPU tensors whatever the device") {
  for (const Dims& base : {Dims{}, Dims{0, 3}, Dims{1}}) {
    check_all_collectives(base, float32, [](const Dims& shape) { return own_values(shape, float32); });
  }
  check_all_collectives({7}, float32, [](const Dims& shape) { return own_values(shape, float32, Device()); });
}

TEST_CASE("ranks may hold one shape with different strides, and the gaps are left alone") {
  std::vector<Tensor> gaps;
  check_all_collectives({4, 3}, float32, [&](const Dims& shape) {
    const Tensor values = own_values(shape, float32);
    if (group().rank() % 2 == 1) return values.transpose(-1, -2).contiguous().transpose(-1, -2);
    Dims wide = shape;
    wide.push_back(2);
    const Tensor memory = zeros(wide);
    gaps.push_back(memory.select(-1, 0));
    return memory.select(-1, 1).copy_(values);
  });
  for (const Tensor& gap : gaps) expect_equal(gap, zeros(gap.shape()));
}

TEST_CASE("a tensor of many pieces and an odd length is reduced whole") {
  const int size = group().size();
  // On the CPU it passes the 16 MiB that are in flight at once.
  const std::int64_t part = (default_device().is_cpu() ? 2'300'000 : 40'000) / size + 1;
  std::vector<double> own(part * size);
  std::vector<double> sums(own.size());
  for (std::size_t i = 0; i < own.size(); ++i) {
    own[i] = static_cast<double>(i) * (group().rank() + 1);
    sums[i] = static_cast<double>(i) * size * (size + 1) / 2;
  }
  const Tensor scattered = group().reduce_scatter(tensor(own));
  CHECK(group().all_gather(scattered).to_vector<double>() == sums);
  CHECK(group().all_reduce(tensor(own)).to_vector<double>() == sums);
}

TEST_CASE("all ranks get the same bits from sums that round") {
  const Tensor all = group().all_gather(group().all_reduce(pattern({5000}, group().rank()), ReduceOp::mean));
  for (int rank = 1; rank < group().size(); ++rank) expect_equal(all[rank], all[0]);
}

TEST_CASE("on the CPU a NaN on any rank wins a minimum and a maximum") {
  SKIP_UNLESS(default_device().is_cpu(), "runs on the CPU only");
  for (const ReduceOp op : {ReduceOp::min, ReduceOp::max}) {
    std::vector<float> values(group().size(), 1);
    values[group().rank()] = NAN;
    for (const float value : group().all_reduce(tensor(values), op).to_vector<float>())
      CHECK(std::isnan(value));
  }
}

TEST_CASE("a collective follows the work queued on the current stream") {
  const StreamGuard guard{Stream(default_device())};
  const Tensor x = own_values({100}, float32) * 2;
  expect_reduced(group().all_reduce(x) * 0.5, {100}, float32, ReduceOp::sum);
}

TEST_CASE("a collective writes to a parameter, and backward notices") {
  const Tensor weight = ones({2}, {.requires_grad = true});
  const Tensor loss = (weight * weight).sum();
  group().all_reduce(weight);
  CHECK(weight.is_leaf());
  CHECK_ERROR(loss.backward(), "modified in place");
}

TEST_CASE("bad arguments are refused on every rank, and the group goes on") {
  CHECK_ERROR(group().all_reduce(Tensor()), "all_reduce", "undefined");
  CHECK_ERROR(group().all_reduce(tensor({1, 2}), ReduceOp::mean), "all_reduce", "floating-point", "int64");
  CHECK_ERROR(group().all_reduce(zeros({1}).expand({3})), "all_reduce");
  CHECK_ERROR(group().broadcast(zeros({1}), group().size()), "broadcast", "src");
  CHECK_ERROR(group().reduce_scatter(zeros({})), "reduce_scatter", "first dimension", "[]");
  CHECK_ERROR(group().set_timeout(0), "set_timeout", "positive");
  CHECK_ERROR(distributed::ProcessGroup::from_nccl(2, 2, {}), "from_nccl", "rank 2 of 2");
  const Tensor x = zeros({2});
  CHECK_ERROR(Graph([&] { group().all_reduce(x); }), "all_reduce", "captured");
  group().barrier();
}

TEST_CASE("ranks in different calls all get an error that shows both calls") {
  SKIP_UNLESS(group().size() > 1, "needs two ranks");
  const bool odd = group().rank() == 1;
  CHECK_ERROR(group().all_reduce(zeros({odd ? 4 : 3})), "rank 0 in all_reduce(sum) of float32 [3]", "[4]");
  CHECK_ERROR(group().all_reduce(zeros({odd ? 0 : 3})), "[3]", "[0]");
  CHECK_ERROR(group().all_reduce(own_values({3}, odd ? int32 : float32)), "float32", "rank 1 in", "int32");
  CHECK_ERROR(group().all_reduce(zeros({3}), odd ? ReduceOp::max : ReduceOp::sum), "(sum)", "(max)");
  CHECK_ERROR(group().broadcast(zeros({3}), group().rank()), "src=0", "src=1");
  CHECK_ERROR(odd ? group().barrier() : void(group().all_gather(zeros({3}))), "all_gather", "barrier");
  CHECK_ERROR(group().reduce_scatter(zeros({group().size() + 1})), "multiple of the");
  expect_reduced(group().all_reduce(own_values({3}, float32)), {3}, float32, ReduceOp::sum);
}

TEST_CASE("a rank takes the GPU of its local rank, and refuses tensors on another") {
  CHECK(group().local_rank() == group().rank());
  SKIP_UNLESS(default_device().is_cuda() && group().size() > 1, "needs two ranks on GPUs");
  CHECK(group().device() == Device(DeviceType::cuda, group().rank()));
  const Device other(DeviceType::cuda, (group().rank() + 1) % group().size());
  CHECK_ERROR(group().all_reduce(empty({2}, {.device = other})), "all_reduce", to_string(other),
              "group.device()");
}

TEST_CASE("callbacks run when the outermost backward ends, and not after an exception") {
  const Tensor outer = ones({}, {.requires_grad = true});
  const Tensor inner = ones({}, {.requires_grad = true});
  std::string order;
  HookHandle first = register_post_accumulate_grad_hook(
      inner, [&](const Tensor&) { autograd::after_backward([&] { order += " callback"; }); });
  HookHandle second = register_post_accumulate_grad_hook(outer, [&](const Tensor&) {
    const GradModeGuard record(true);
    (inner * 2).backward();
    if (!order.empty()) throw Error("stop");
    order += "hook";
  });
  (outer * 2).backward();
  CHECK_ERROR((outer * 2).backward(), "stop");
  CHECK(order == "hook callback");
  CHECK_ERROR(autograd::after_backward([] {}), "after_backward", "not running");
  first.remove();
  second.remove();
}

}  // namespace
