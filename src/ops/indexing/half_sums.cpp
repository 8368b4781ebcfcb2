#include "ops/indexing/half_sums.h"

#include "core/promotion.h"
#include "kiln/creation.h"
#include "launch/call.h"

namespace kiln::ops {
namespace {

using jit::Expr;
using launch::Call;
using launch::RecipeBuilder;

// All three kernels start with the index, the size that it addresses, what is added to a negative one, and
// the table of each slice's owner. An owner is known by the offset of its slice of the sums.

struct NamedSlice {
  explicit NamedSlice(RecipeBuilder& builder) {
    if (compute_dtype(builder.promoted()) == builder.promoted())
      fail(builder.recipe().name, "only a half dtype needs this kernel");
    const Expr given = cast(builder.value(0), jit::Type::i64);
    index = given + where(given < 0, builder.value(2), 0);
    is_valid = (index >= 0) & (index < builder.value(1));
  }

  Expr index;
  Expr is_valid;
};

/// Then comes this place's offset.
void build_claim(RecipeBuilder& builder) {
  const NamedSlice slice(builder);
  builder.effect(store(builder.table(3), slice.index, builder.value(4), slice.is_valid));
}

/// The addition reports a bad index, which -1 stands for.
void build_owners(RecipeBuilder& builder) {
  const NamedSlice slice(builder);
  builder.result(where(slice.is_valid, load(builder.table(3), slice.index, slice.is_valid), -1));
}

/// Then come this place's offset, its sum, the target, its offset within the slice, and the slices' stride.
void build_settle(RecipeBuilder& builder) {
  const NamedSlice slice(builder);
  const Expr is_owner =
      slice.is_valid & (load(builder.table(3), slice.index, slice.is_valid) == builder.value(4));
  const Expr place = builder.value(7) + slice.index * builder.value(8);
  builder.effect(
      store(builder.table(6), place, load(builder.table(6), place, is_owner) + builder.value(5), is_owner));
}

// As shortcuts, they are left out of a bundle for a dtype that they refuse.
constexpr launch::Definition claim_definition = launch::define<build_claim>("index_add", "claim", "half");
constexpr launch::Definition owners_definition = launch::define<build_owners>("index_add", "owners", "half");
constexpr launch::Definition settle_definition =
    launch::define<build_settle>("index_add", "settle", "half")
        .with_companions("copy({6}) -> {compute}\ncopy({compute}) -> {6}");

const launch::Registration half_sums_registration{&claim_definition, &owners_definition, &settle_definition};

}  // namespace

bool selects_few_slices(const Selection& selection, TensorList indices, std::int64_t elements) {
  // Beyond that, converting the whole tensor moves fewer bytes. An int32 index must hold the sums' offsets.
  const std::int64_t selected = product(selection.shape);
  if (indices.size() != 1 || selected > elements / 2) return false;
  if (indices[0].dtype() == int32 && selected > INT32_MAX) return false;
  const Layout index = impl(indices[0]).layout();
  for (int d = 0; d < selection.shape.size(); ++d) {
    if (selection.walks[d] != Selection::by_index && selection.shape[d] > 1 &&
        index.broadcast_stride(selection.shape, d) != 0)
      return false;
  }
  return true;
}

void add_to_half_slices(const launch::Definition& add, const Tensor& target, const Selection& selection,
                        const Tensor& index, const Tensor& values, Scalar alpha) {
  const TensorImpl& self = impl(target);
  const Dims& shape = selection.shape;
  const auto dim = static_cast<int>(selection.indexed[0]);
  const std::int64_t size = size_at(self.shape, dim);
  const auto stride_of = [&](std::int64_t d) { return d < self.rank() ? self.strides[d] : 0; };
  // Adding -0 changes nothing, not even a -0.
  const Tensor sums = full(shape, -0.0, {.dtype = compute_dtype(self.dtype), .device = self.device});
  const Dims& sum_strides = sums.stride();
  Dims places = shape;
  Dims within_sums = sum_strides;
  Dims within_target = Dims::filled(shape.size(), 0);
  for (int d = 0; d < shape.size(); ++d) {
    const std::int64_t walked = selection.walks[d];
    if (walked == Selection::by_index) {
      within_sums[d] = 0;
    } else {
      places[d] = 1;
      within_target[d] = stride_of(walked);
    }
  }
  // Only the entries of the slices that are named are written and read.
  const Tensor owner_of_slice = allocate(add.name, size, int64, self.device);
  const Tensor owners = allocate(add.name, places, index.dtype(), self.device);
  const auto begin = [&](Call& call) -> Call& {
    call.input(index).number(size, int64).number(selection.wraps ? size : 0, int64);
    return call.table(owner_of_slice).promoted(self.dtype);
  };

  Call claim(claim_definition, self.device);
  begin(claim).counter({&places, &sum_strides}).serial().map(places);
  Call look_up(owners_definition, self.device);
  begin(look_up).output(owners).map(places);
  Call sum(add, self.device);
  sum.counter({&shape, &within_sums})
      .input(owners)
      .number(sums.numel(), int64)
      .number(1, int64)
      .number(0, int64);
  sum.table(sums).input(values).number(alpha, sums.dtype()).serial_in_slices().map(shape);
  Call settle(settle_definition, self.device);
  begin(settle).counter({&places, &sum_strides}).input(sums).table(target).counter({&shape, &within_target});
  settle.number(stride_of(dim), int64).map(shape);
}

}  // namespace kiln::ops
