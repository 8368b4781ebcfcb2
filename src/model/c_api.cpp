#include <memory>
#include <mutex>

#include "core/tensor_impl.h"
#include "io/dlpack_types.h"
#include "kiln/autograd.h"
#include "kiln/bundle.h"
#include "kiln/c.h"
#include "kiln/dlpack.h"
#include "kiln/error.h"
#include "kiln/model.h"
#include "kiln/settings.h"

struct kiln_model {  // NOLINT(readability-identifier-naming)
  explicit kiln_model(kiln::Model loaded)
      : model(std::move(loaded)),
        inputs(model.inputs()),
        outputs(model.outputs()),
        takes_turns(model.changes_buffers()) {}

  const kiln::Model model;
  const std::vector<kiln::TensorSpec> inputs;
  const std::vector<kiln::TensorSpec> outputs;
  const bool takes_turns;
  std::mutex turn;
};

namespace kiln {
namespace {

/// It has no destructor, so it serves while a thread or the process ends, and needs no memory to fill.
constinit thread_local char last_c_error[8192] = "";

kiln_status failed_with(kiln_status status, const char* message) {
  last_c_error[std::string_view(message).copy(last_c_error, sizeof last_c_error - 1)] = '\0';
  return status;
}

template <class Work>
kiln_status status_of(const Work& work) {
  try {
    work();
    return KILN_OK;
  } catch (const OutOfMemoryError& error) {
    return failed_with(KILN_OUT_OF_MEMORY, error.what());
  } catch (const std::bad_alloc&) {
    return failed_with(KILN_OUT_OF_MEMORY, "out of memory on the host");
  } catch (const std::exception& error) {
    return failed_with(KILN_ERROR, error.what());
  } catch (...) {
    return failed_with(KILN_ERROR, "an exception of an unknown type");
  }
}

template <class T>
T* not_null(OpName op, std::string_view name, T* pointer) {
  if (pointer == nullptr) fail(op, "{} is null", name);
  return pointer;
}

bool is_given(const char* text) { return text != nullptr && *text != '\0'; }

std::optional<DType> dtype_named(OpName op, std::string_view name, const char* text) {
  if (!is_given(text)) return {};
  const std::optional<DType> dtype = parse_dtype(text);
  if (!dtype) fail(op, "{} must be the name of a dtype, got '{}'", name, text);
  return dtype;
}

using SpecList = const std::vector<TensorSpec> kiln_model::*;

kiln_status count_specs(OpName op, const kiln_model* model, SpecList list, std::size_t* count) {
  return status_of([&] { *not_null(op, "count", count) = (not_null(op, "model", model)->*list).size(); });
}

kiln_status describe_spec(OpName op, const kiln_model* model, SpecList list, std::size_t index,
                          kiln_tensor_info* info) {
  return status_of([&] {
    const std::vector<TensorSpec>& specs = not_null(op, "model", model)->*list;
    if (index >= specs.size()) fail(op, "the index must be below {}, got {}", specs.size(), index);
    const TensorSpec& spec = specs[index];
    *not_null(op, "info", info) = {spec.name.c_str(), spec.sizes.data(), spec.sizes.size(),
                                   io::to_dl_type(spec.dtype)};
  });
}

Tensor borrow_input(OpName op, const DLTensor* input, const TensorSpec& spec) {
  if (input == nullptr) fail(op, "the input '{}' is null", spec.name);
  try {
    return io::borrow_dl_tensor(*input, {});
  } catch (const Error& error) {
    fail(op, "the input '{}': {}", spec.name, error.what());
  }
}

/// The caller may write to an output, and may free the inputs, so it must show none of those and no weight.
Tensor as_output(Tensor result, Device device) {
  result = result.detach();
  const Storage& storage = *impl(result).storage;
  if (!result.is_contiguous() ||
      (result.device() == device && (!storage.is_unique() || storage.is_borrowed())))
    result = result.clone({contiguous_format});
  return result.to(device);
}

std::vector<Tensor> run_on_inputs(const Model& model, const std::vector<Tensor>& given) {
  Device destination;
  std::vector<Tensor> inputs;
  std::vector<std::uint64_t> versions;
  for (const Tensor& input : given) {
    if (input.is_cuda()) destination = model.device();
    inputs.push_back(input.is_cuda() ? input : input.to(model.device()));
    versions.push_back(impl(inputs.back()).storage->version());
  }
  std::vector<Tensor> results = model(inputs);
  for (Tensor& result : results) result = as_output(std::move(result), destination);
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (!inputs[i].is_same(given[i]) && impl(inputs[i]).storage->version() != versions[i])
      given[i].copy_(inputs[i]);
  }
  synchronize(model.device());
  return results;
}

/// The caller may free the inputs after a failure too, so no work on them may be left.
std::vector<Tensor> run_to_the_end(kiln_model& handle, const std::vector<Tensor>& inputs) {
  const NoGradGuard no_grad;
  std::unique_lock turn(handle.turn, std::defer_lock);
  if (handle.takes_turns) turn.lock();
  try {
    return run_on_inputs(handle.model, inputs);
  } catch (...) {
    status_of([&] { synchronize(handle.model.device()); });
    throw;
  }
}

}  // namespace
}  // namespace kiln

using kiln::not_null;
using kiln::status_of;

int32_t kiln_c_api_version() { return KILN_C_API_VERSION; }

const char* kiln_last_error() { return kiln::last_c_error; }

kiln_status kiln_load_bundle(const char* path) {
  return status_of([&] { kiln::load_bundle(not_null("kiln_load_bundle", "path", path)); });
}

kiln_status kiln_set_compile_enabled(int32_t enabled) {
  return status_of([&] { kiln::set_compile_enabled(enabled != 0); });
}

kiln_status kiln_set_num_threads(int32_t threads) {
  return status_of([&] { kiln::set_num_threads(threads); });
}

kiln_status kiln_model_load(const char* path, const char* device, const char* dtype, const char* weights,
                            kiln_model** model) {
  constexpr kiln::OpName op = "kiln_model_load";
  return status_of([&] {
    *not_null(op, "model", model) = nullptr;
    const kiln::ModelOptions options{
        .device = kiln::is_given(device) ? kiln::Device(device) : kiln::default_device(),
        .dtype = kiln::dtype_named(op, "dtype", dtype),
        .weights = kiln::dtype_named(op, "weights", weights)};
    kiln::Model loaded = kiln::load_model(std::string(not_null(op, "path", path)), options);
    // Threads on other streams will read the weights.
    kiln::synchronize(loaded.device());
    *model = new kiln_model(std::move(loaded));
  });
}

void kiln_model_free(kiln_model* model) { delete model; }

kiln_status kiln_model_input_count(const kiln_model* model, size_t* count) {
  return kiln::count_specs("kiln_model_input_count", model, &kiln_model::inputs, count);
}

kiln_status kiln_model_output_count(const kiln_model* model, size_t* count) {
  return kiln::count_specs("kiln_model_output_count", model, &kiln_model::outputs, count);
}

kiln_status kiln_model_input(const kiln_model* model, size_t index, kiln_tensor_info* info) {
  return kiln::describe_spec("kiln_model_input", model, &kiln_model::inputs, index, info);
}

kiln_status kiln_model_output(const kiln_model* model, size_t index, kiln_tensor_info* info) {
  return kiln::describe_spec("kiln_model_output", model, &kiln_model::outputs, index, info);
}

kiln_status kiln_model_run(kiln_model* model, const DLTensor* const* inputs, size_t input_count,
                           DLManagedTensor** outputs, size_t output_count) {
  constexpr kiln::OpName op = "kiln_model_run";
  return status_of([&] {
    if (output_count != 0) std::fill_n(not_null(op, "outputs", outputs), output_count, nullptr);
    kiln_model& handle = *not_null(op, "model", model);
    if (input_count != handle.inputs.size() || output_count != handle.outputs.size()) {
      kiln::fail(op, "the model has {} inputs and {} outputs, but the counts are {} and {}",
                 handle.inputs.size(), handle.outputs.size(), input_count, output_count);
    }
    std::vector<kiln::Tensor> given;
    for (const kiln::TensorSpec& spec : handle.inputs)
      given.push_back(kiln::borrow_input(op, not_null(op, "inputs", inputs)[given.size()], spec));
    std::vector<std::unique_ptr<DLManagedTensor, void (*)(DLManagedTensor*)>> results;
    results.reserve(output_count);
    for (const kiln::Tensor& result : kiln::run_to_the_end(handle, given))
      results.emplace_back(kiln::to_dlpack(result, {.non_blocking = true}), kiln_tensor_free);
    for (std::size_t i = 0; i < output_count; ++i) outputs[i] = results[i].release();
  });
}

void kiln_tensor_free(DLManagedTensor* tensor) {
  if (tensor != nullptr && tensor->deleter != nullptr) tensor->deleter(tensor);
}
