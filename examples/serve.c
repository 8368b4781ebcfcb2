/* serve MODEL [WEIGHTS]: serves a text encoder through kiln's C API. It reads a line of token ids, answers
 * with the mean of the first output over the tokens, and waits for the next line. WEIGHTS may be int8. */

#include <kiln/c.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_TOKENS = 8192, MAX_TENSORS = 8 };

static void stop(const char* reason) {
  fprintf(stderr, "serve: %s\n", reason);
  exit(1);
}

static void check(kiln_status status) {
  if (status != KILN_OK) stop(kiln_last_error());
}

/* The first input takes the ids, a mask is all ones, and any other input is all zeros. */
static int64_t* values_for(const kiln_model* model, size_t input, int64_t* ids) {
  static int64_t zeros[MAX_TOKENS];
  static int64_t ones[MAX_TOKENS];
  for (int i = 0; i < MAX_TOKENS; ++i) ones[i] = 1;
  kiln_tensor_info info;
  check(kiln_model_input(model, input, &info));
  if (input == 0) return ids;
  return strstr(info.name, "mask") != NULL ? ones : zeros;
}

/* Returns -1 for a line that is too long or holds anything but numbers. */
static int64_t read_ids(const char* line, int64_t* ids) {
  for (int64_t count = 0; count < MAX_TOKENS; ++count) {
    char* end = NULL;
    ids[count] = strtoll(line, &end, 10);
    if (end == line) return line[strspn(line, " \t\r\n")] == '\0' ? count : -1;
    line = end;
  }
  return -1;
}

static void print_mean(const DLTensor* states) {
  if (states->ndim != 3 || states->dtype.code != kDLFloat || states->dtype.bits != 32)
    stop("the first output is not float32 of shape [batch, tokens, features]");
  const float* values = states->data;
  const int64_t tokens = states->shape[1];
  const int64_t features = states->shape[2];
  for (int64_t feature = 0; feature < features; ++feature) {
    double sum = 0;
    for (int64_t token = 0; token < tokens; ++token) sum += values[token * features + feature];
    printf(feature == 0 ? "%g" : " %g", sum / (double)tokens);
  }
  printf("\n");
}

int main(int argc, char** argv) {
  if (argc < 2 || argc > 3) stop("usage: serve MODEL [int8]");
  kiln_model* model = NULL;
  size_t input_count = 0;
  size_t output_count = 0;
  check(kiln_model_load(argv[1], NULL, NULL, argv[2], &model));
  check(kiln_model_input_count(model, &input_count));
  check(kiln_model_output_count(model, &output_count));
  if (input_count > MAX_TENSORS || output_count == 0 || output_count > MAX_TENSORS)
    stop("the model is no text encoder");

  static int64_t ids[MAX_TOKENS];
  int64_t shape[] = {1, 0};
  DLTensor tensors[MAX_TENSORS];
  const DLTensor* inputs[MAX_TENSORS];
  for (size_t i = 0; i < input_count; ++i) {
    tensors[i] = (DLTensor){.data = values_for(model, i, ids),
                            .device = {kDLCPU, 0},
                            .ndim = 2,
                            .dtype = {kDLInt, 64, 1},
                            .shape = shape};
    inputs[i] = &tensors[i];
  }

  char* line = NULL;
  for (size_t capacity = 0; getline(&line, &capacity, stdin) >= 0; fflush(stdout)) {
    DLManagedTensor* outputs[MAX_TENSORS];
    shape[1] = read_ids(line, ids);
    if (shape[1] < 1) {
      printf("error: expected 1 to %d token ids\n", MAX_TOKENS - 1);
    } else if (kiln_model_run(model, inputs, input_count, outputs, output_count) != KILN_OK) {
      printf("error: %s\n", kiln_last_error());
    } else {
      print_mean(&outputs[0]->dl_tensor);
      for (size_t i = 0; i < output_count; ++i) kiln_tensor_free(outputs[i]);
    }
  }
  free(line);
  kiln_model_free(model);
  return 0;
}
