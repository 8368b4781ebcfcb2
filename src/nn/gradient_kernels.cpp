#include "nn/gradient_kernels.h"

#include <algorithm>

#include "core/overlap.h"
#include "kiln/creation.h"
#include "nn/chunks.h"
#include "nn/gradients.h"
#include "templates/arguments/gradients.h"

namespace kiln::nn {
namespace {

constexpr std::int64_t gradient_chunk_length = 8192;

void build_total_norm(launch::RecipeBuilder& builder) {
  builder.recipe().family = "total_norm";
  builder.recipe().constants = {{"chunk_length", gradient_chunk_length}};
}

template <int clamps, int unscales>
void build_change(launch::RecipeBuilder& builder) {
  builder.recipe().family = "gradients";
  builder.recipe().constants = {
      {"clamps", clamps}, {"unscales", unscales}, {"chunk_length", gradient_chunk_length}};
}

/// For a tensor with gaps.
constexpr std::string_view dense_copy = "copy({0}) -> {0}";

constexpr auto total_norm_definition =
    launch::define<build_total_norm>("total_norm").with_companions(dense_copy);
constexpr auto clip_norm_definition =
    launch::define<build_change<0, 0>>("clip_grad_norm").with_companions(dense_copy);
constexpr auto clip_value_definition =
    launch::define<build_change<1, 0>>("clip_grad_value").with_companions(dense_copy);
constexpr auto unscale_definition = launch::define<build_change<0, 1>>("unscale").with_companions(dense_copy);

const launch::Registration gradient_kernels_registration{&total_norm_definition, &clip_norm_definition,
                                                         &clip_value_definition, &unscale_definition};

/// The tensors of one launch.
struct GradientBatch {
  Device device() const { return tensors[0].device(); }

  std::vector<Tensor> tensors{};
  Chunks chunks{gradient_chunk_length};
};

/// Tensors sorted into launches. One with gaps is there as a dense copy.
struct GradientBatches {
  explicit GradientBatches(TensorList tensors) {
    for (const Tensor& tensor : tensors) {
      const TensorImpl& self = impl(tensor);
      const bool has_gaps = self.numel != 0 && !is_dense(self.shape, self.strides);
      const Tensor dense = has_gaps ? allocate_like(tensor, self.dtype).copy_(tensor) : tensor;
      if (has_gaps) copies.emplace_back(tensor, dense);
      auto batch = std::find_if(all.begin(), all.end(), [&](const GradientBatch& each) {
        return each.tensors.size() < templates::max_gradients && each.device() == self.device &&
               each.tensors[0].dtype() == self.dtype;
      });
      if (batch == all.end()) batch = all.emplace(batch);
      batch->tensors.push_back(dense);
      batch->chunks.add(dense);
    }
  }

  void copy_back() const {
    for (const auto& [tensor, dense] : copies) tensor.copy_(dense);
  }

  std::vector<GradientBatch> all;
  std::vector<std::pair<Tensor, Tensor>> copies;
};

/// `given` holds the kernel's tables but the first, which stands for the batch's dtype.
void launch_gradients(const launch::Definition& definition, const GradientBatch& batch, double number,
                      std::vector<launch::Given> given) {
  const std::size_t tables = given.size();
  const bool is_written = &definition != &total_norm_definition;
  for (const Tensor& tensor : batch.tensors) given.emplace_back(tensor, is_written);
  run_with_addresses(definition.name, given, [&definition, number, tables](std::span<const Tensor> tensors) {
    const Tensor& first = tensors[tables];
    backend::Stream& stream = backend::current_stream(first.device());
    templates::GradientArguments<> arguments{};
    arguments.number = number;
    Chunks chunks(gradient_chunk_length);
    for (const Tensor& tensor : tensors.subspan(tables))
      arguments.entries[arguments.entry_count++] = {address_for(stream, tensor), chunks.add(tensor)};
    launch::Call call(definition, first.device());
    call.table(first);
    for (const Tensor& table : tensors.first(tables)) call.table(table);
    call.promoted(first.dtype()).run_template(chunks.geometry(0.5), arguments);
  });
}

}  // namespace

std::vector<Tensor> gradients_of(OpName op, TensorList parameters) {
  std::vector<Tensor> gradients;
  std::vector<std::size_t> owners;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (!parameters[i].defined()) fail(op, "parameter {} is undefined", i);
    note_captured_gradient(parameters[i]);
    const Tensor gradient = parameters[i].grad();
    if (!gradient.defined()) continue;
    if (!gradient.is_floating_point())
      fail(op, "the gradient of parameter {} must be floating-point, got {}", i, gradient.dtype());
    if (overlaps_itself(impl(gradient))) {
      fail(op, "elements of the gradient of parameter {} (shape {}, strides {}) overlap in memory", i,
           gradient.shape(), gradient.stride());
    }
    gradients.push_back(gradient);
    owners.push_back(i);
  }
  if (const auto i = find_overlap(gradients)) {
    fail(op, "the gradient of parameter {} is, or overlaps, that of an earlier one; give each parameter once",
         owners[*i]);
  }
  return gradients;
}

Tensor total_norm_of(TensorList tensors, double order) {
  const NoGradGuard no_grad;
  const OpName op = total_norm_definition.name;
  const GradientBatches batches(tensors);
  std::int64_t count = 0;
  DType dtype = float32;
  for (const GradientBatch& batch : batches.all) {
    count += batch.chunks.count();
    if (batch.tensors[0].dtype() == float64) dtype = float64;
  }
  const Tensor& first = batches.all[0].tensors[0];
  const Tensor partials = allocate(op, count, float64, first.device());
  Tensor norm = allocate(op, {}, dtype, first.device());

  std::int64_t done = 0;
  for (const GradientBatch& batch : batches.all) {
    const Tensor part = partials.narrow(0, done, batch.chunks.count());
    done += part.numel();
    const bool is_here = batch.device() == first.device();
    const Tensor own = is_here ? part : allocate(op, part.shape(), float64, batch.device());
    // These launches take the norm for its type alone.
    const Tensor like_norm = allocate(op, 0, dtype, batch.device());
    launch_gradients(total_norm_definition, batch, order, {launch::written(own), like_norm});
    if (!is_here) part.copy_(own);
  }

  templates::GradientArguments<> arguments{};
  arguments.number = order;
  arguments.partial_count = count;
  launch::Call(total_norm_definition, first.device())
      .table(first)
      .table(partials)
      .written_table(norm)
      .promoted(first.dtype())
      .run_template({}, arguments);
  return norm;
}

void clip_by_norm(TensorList gradients, double max_norm, const Tensor& norm) {
  const NoGradGuard no_grad;
  const GradientBatches batches(gradients);
  for (const GradientBatch& batch : batches.all) {
    const Tensor own = norm.to(batch.device());
    launch_gradients(clip_norm_definition, batch, max_norm, {own});
  }
  batches.copy_back();
}

void clip_by_value(TensorList gradients, double bound) {
  const NoGradGuard no_grad;
  const GradientBatches batches(gradients);
  for (const GradientBatch& batch : batches.all) launch_gradients(clip_value_definition, batch, bound, {});
  batches.copy_back();
}

Tensor unscale(TensorList gradients, const Tensor& scale) {
  const NoGradGuard no_grad;
  const GradientBatches batches(gradients);
  Tensor has_overflowed = zeros_like(scale, {.dtype = bool_});
  for (const GradientBatch& batch : batches.all) {
    const Tensor own_scale = scale.to(batch.device());
    const Tensor flag = has_overflowed.to(batch.device());
    launch_gradients(unscale_definition, batch, 0, {own_scale, launch::updated(flag)});
    if (!flag.is_same(has_overflowed)) has_overflowed.copy_(flag);
  }
  batches.copy_back();
  return has_overflowed;
}

}  // namespace kiln::nn
