/* c-api-test DATA: the C API from C, on the device that KILN_DEVICE names. */

#include <kiln/c.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

enum { THREADS = 4, ROUNDS = 25 };

static const char* folder;
static atomic_int failures;

static void expect(int holds, const char* text, int line) {
  if (holds) return;
  fprintf(stderr, "line %d: %s is false; the last error is '%s'\n", line, text, kiln_last_error());
  ++failures;
}

#define EXPECT(condition) expect(condition, #condition, __LINE__)
#define EXPECT_ERROR(call, words) EXPECT((call) == KILN_ERROR && strstr(kiln_last_error(), words) != NULL)

static const DLDataType float32 = {kDLFloat, 32, 1};
static const DLDataType int64 = {kDLInt, 64, 1};

static kiln_status load_as(const char* name, const char* dtype, const char* weights, kiln_model** model) {
  char path[4096];
  snprintf(path, sizeof path, "%s/%s.pt2", folder, name);
  return kiln_model_load(path, NULL, dtype, weights, model);
}

static kiln_model* load(const char* name) {
  kiln_model* model = NULL;
  EXPECT(load_as(name, NULL, "", &model) == KILN_OK);
  return model;
}

static DLTensor on_host(void* data, DLDataType dtype, int ndim, int64_t* shape) {
  return (DLTensor){.data = data, .device = {kDLCPU, 0}, .ndim = ndim, .dtype = dtype, .shape = shape};
}

static int holds_floats(const DLManagedTensor* tensor, const float* values, int count) {
  if (tensor == NULL || tensor->dl_tensor.device.device_type != kDLCPU) return 0;
  for (int i = 0; i < count; ++i) {
    if (((const float*)tensor->dl_tensor.data)[i] != values[i]) return 0;
  }
  return 1;
}

static void lists_inputs_and_outputs(void) {
  kiln_model* model = load("text");
  size_t count = 0;
  kiln_tensor_info info = {0};
  EXPECT(kiln_model_input_count(model, &count) == KILN_OK && count == 2);
  EXPECT(kiln_model_output_count(model, &count) == KILN_OK && count == 2);
  EXPECT(kiln_model_input(model, 1, &info) == KILN_OK && strcmp(info.name, "mask") == 0);
  EXPECT(info.ndim == 2 && info.shape[0] == -1 && info.dtype.code == kDLInt && info.dtype.bits == 64);
  EXPECT(kiln_model_output(model, 0, &info) == KILN_OK && strcmp(info.name, "logits") == 0);
  EXPECT(info.ndim == 3 && info.shape[2] == 11 && info.dtype.code == kDLFloat);
  EXPECT_ERROR(kiln_model_output(model, 2, &info), "below 2");
  EXPECT_ERROR(kiln_model_input(model, 0, NULL), "info is null");
  EXPECT_ERROR(kiln_model_input_count(model, NULL), "count is null");
  EXPECT_ERROR(kiln_model_output_count(NULL, &count), "model is null");
  kiln_model_free(model);
}

static void refuses_bad_loads(void) {
  kiln_model* sound = load("halves");
  kiln_model* model = sound;
  EXPECT_ERROR(load_as("absent", NULL, NULL, &model), "absent.pt2");
  EXPECT(model == NULL);
  EXPECT_ERROR(load_as("lacking", NULL, NULL, &model), "linalg_inv");
  EXPECT_ERROR(load_as("halves", "float17", NULL, &model), "float17");
  EXPECT_ERROR(load_as("halves", NULL, "int16", &model), "only be int8");
  EXPECT_ERROR(load_as("halves", NULL, NULL, NULL), "model is null");
  EXPECT_ERROR(kiln_model_load(NULL, NULL, NULL, NULL, &model), "path is null");
  EXPECT_ERROR(kiln_model_load("a.pt2", "abacus", NULL, NULL, &model), "abacus");
  EXPECT_ERROR(kiln_load_bundle(NULL), "path is null");
  EXPECT_ERROR(kiln_load_bundle("/absent.bundle"), "absent.bundle");
  EXPECT_ERROR(kiln_set_num_threads(-1), "-1");
  kiln_model_free(sound);
  kiln_model_free(NULL);
  kiln_tensor_free(NULL);
}

static void refuses_bad_calls(void) {
  kiln_model* model = load("lookup");
  int64_t ids[] = {0, 7};
  int64_t shape[] = {2};
  DLTensor input = on_host(ids, int64, 1, shape);
  const DLTensor* inputs[] = {&input, NULL};
  DLManagedTensor stale = {0};
  DLManagedTensor* outputs[] = {&stale, &stale};
  EXPECT_ERROR(kiln_model_run(model, inputs, 1, outputs, 1), "out of range");
  EXPECT(outputs[0] == NULL);
  EXPECT_ERROR(kiln_model_run(model, inputs, 2, outputs, 1), "counts are 2 and 1");
  EXPECT_ERROR(kiln_model_run(model, inputs, 1, outputs, 2), "counts are 1 and 2");
  EXPECT_ERROR(kiln_model_run(model, inputs + 1, 1, outputs, 1), "'ids' is null");
  EXPECT_ERROR(kiln_model_run(model, NULL, 1, outputs, 1), "inputs is null");
  EXPECT_ERROR(kiln_model_run(model, inputs, 1, NULL, 1), "outputs is null");
  EXPECT_ERROR(kiln_model_run(NULL, inputs, 1, outputs, 1), "model is null");
  input = on_host(ids, float32, 1, shape);
  EXPECT_ERROR(kiln_model_run(model, inputs, 1, outputs, 1), "int64");
  input = on_host(NULL, int64, 1, shape);
  EXPECT_ERROR(kiln_model_run(model, inputs, 1, outputs, 1), "null");
  input = on_host(ids, int64, 1, NULL);
  EXPECT_ERROR(kiln_model_run(model, inputs, 1, outputs, 1), "shape is null");
  input = on_host(ids, int64, 1, shape);
  ids[1] = 2;
  EXPECT(kiln_model_run(model, inputs, 1, outputs, 1) == KILN_OK);
  kiln_model_free(model);
  EXPECT(outputs[0] != NULL && outputs[0]->dl_tensor.shape[1] == 2);
  kiln_tensor_free(outputs[0]);
}

struct Caller {
  kiln_model* halves;
  kiln_model* cache;
  float value;
};

/* The cache writes both rows and its input, and returns the rows. */
static void* call_in_turns(void* argument) {
  const struct Caller* caller = argument;
  const float v = caller->value;
  EXPECT(*kiln_last_error() == '\0');
  for (int round = 0; round < ROUNDS; ++round) {
    float x[] = {v, v, v, v};
    int64_t positions[] = {0, 1};
    int64_t four[] = {4};
    int64_t twos[] = {2, 2};
    const DLTensor tensors[] = {on_host(x, float32, 1, four), on_host(x, float32, 2, twos),
                                on_host(positions, int64, 1, twos)};
    const DLTensor* inputs[] = {&tensors[0], &tensors[1], &tensors[2]};
    DLManagedTensor* sums = NULL;
    DLManagedTensor* rows = NULL;
    EXPECT(kiln_model_run(caller->halves, inputs, 1, &sums, 1) == KILN_OK);
    EXPECT(kiln_model_run(caller->cache, inputs + 1, 2, &rows, 1) == KILN_OK);
    const float expected[] = {4, 5 + v, 6 + 2 * v, 7 + 3 * v, v, v, v, v};
    EXPECT(holds_floats(sums, expected, 4) && holds_floats(rows, expected + 4, 4) && x[3] == 10 * v);
    kiln_tensor_free(sums);
    kiln_tensor_free(rows);
  }
  return NULL;
}

static void serves_several_threads(void) {
  kiln_model* halves = load("halves");
  kiln_model* cache = load("cache");
  struct Caller callers[THREADS];
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; ++i) {
    callers[i] = (struct Caller){halves, cache, (float)i};
    EXPECT(pthread_create(&threads[i], NULL, call_in_turns, &callers[i]) == 0);
  }
  for (int i = 0; i < THREADS; ++i) pthread_join(threads[i], NULL);
  kiln_model_free(halves);
  kiln_model_free(cache);
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  folder = argv[1];
  EXPECT(kiln_c_api_version() == KILN_C_API_VERSION);
  lists_inputs_and_outputs();
  refuses_bad_loads();
  refuses_bad_calls();
  serves_several_threads();
  return failures != 0;
}
