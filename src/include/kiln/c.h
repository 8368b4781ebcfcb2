#pragma once

/* Exported models from C, and from any language that can call it:
 *
 *     kiln_model* model;
 *     if (kiln_model_load("minilm.pt2", "cpu", NULL, NULL, &model) != KILN_OK) puts(kiln_last_error());
 *
 * Any thread may call any function. Later releases add functions and statuses, and change none of these.
 */

/* NOLINTBEGIN(modernize-*, readability-identifier-naming, performance-enum-size): this is C. */

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#include "kiln/api.h"

#ifdef __cplusplus
extern "C" {
#endif

/** Grows by one with each release that adds to this header. */
#define KILN_C_API_VERSION 1

/** KILN_OK, or a failure that `kiln_last_error` describes. */
typedef int32_t kiln_status;
enum { KILN_OK = 0, KILN_ERROR = 1, KILN_OUT_OF_MEMORY = 2 };

typedef struct kiln_model kiln_model;

/** One of a model's inputs or outputs. The pointers are valid until the model is freed. */
typedef struct kiln_tensor_info {
  const char* name;
  /** `ndim` sizes, with -1 for each that varies. */
  const int64_t* shape;
  int32_t ndim;
  DLDataType dtype;
} kiln_tensor_info;

/** The library's KILN_C_API_VERSION. It serves a program that was built with that or a lower one. */
KILN_API int32_t kiln_c_api_version(void);

/** What this thread's last failure was, or "". The text is valid until its next one. */
KILN_API const char* kiln_last_error(void);

/** Takes kernels from this bundle before any compiler. Load it before the models that it serves. */
KILN_API kiln_status kiln_load_bundle(const char* path);
/** With 0, a kernel that no bundle or cache has is an error, as under KILN_COMPILE=never. */
KILN_API kiln_status kiln_set_compile_enabled(int32_t enabled);
/** The threads of one operation on the CPU. */
KILN_API kiln_status kiln_set_num_threads(int32_t threads);

/** Loads a .pt2 file, and sets `*model`, to NULL if it fails. `device` is "cpu", "cuda", "cuda:1" or "auto";
 * `dtype` is such as "bfloat16"; `weights` is "int8". Each may be NULL or "": the device is then KILN_DEVICE
 * or the CPU, and the others are as exported. */
KILN_API kiln_status kiln_model_load(const char* path, const char* device, const char* dtype,
                                     const char* weights, kiln_model** model);
/** No call on it may still be running. Its outputs stay valid. NULL is ignored. */
KILN_API void kiln_model_free(kiln_model* model);

KILN_API kiln_status kiln_model_input_count(const kiln_model* model, size_t* count);
KILN_API kiln_status kiln_model_output_count(const kiln_model* model, size_t* count);
KILN_API kiln_status kiln_model_input(const kiln_model* model, size_t index, kiln_tensor_info* info);
KILN_API kiln_status kiln_model_output(const kiln_model* model, size_t index, kiln_tensor_info* info);

/** Runs the model, and returns when its results are ready. The inputs stay the caller's, and are read where
 * they lie; only a model on a GPU copies those that are on the host.
 *
 * Each output is contiguous, shares memory with nothing, and must be given to `kiln_tensor_free` or to a
 * consumer of DLPack. The outputs are on the GPU if an input is, and else on the host. After a failure they
 * are all NULL. Calls on a model that changes its buffers take turns. */
KILN_API kiln_status kiln_model_run(kiln_model* model, const DLTensor* const* inputs, size_t input_count,
                                    DLManagedTensor** outputs, size_t output_count);

/** Calls the tensor's deleter. NULL is ignored. */
KILN_API void kiln_tensor_free(DLManagedTensor* tensor);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*, readability-identifier-naming, performance-enum-size) */
