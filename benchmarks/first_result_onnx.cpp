// first_result_onnx LIBRARY THREADS MODEL [prepared | prepare OUTPUT]: what examples/serve.c does with one
// line, in ONNX Runtime's C library. `prepare` saves the model as optimised, and `prepared` loads such a file
// as it is.
//
// The wheel has the library but no header. Its functions are one table, which only ever grows at the end.

#include <dlfcn.h>

#include <cstdint>
#include <cstdio>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

/// Places in `OrtApi`.
enum Function : std::uint8_t {
  get_error_message = 2,
  create_env = 3,
  disable_telemetry_events = 6,
  create_session = 7,
  run = 9,
  create_session_options = 10,
  set_optimized_model_file_path = 11,
  set_session_graph_optimization_level = 23,
  set_intra_op_num_threads = 24,
  session_get_output_name = 37,
  create_tensor_with_data = 49,
  get_tensor_mutable_data = 51,
  create_cpu_memory_info = 69,
  get_allocator_with_default_options = 78,
};

class Runtime {
 public:
  explicit Runtime(const char* path) {
    using GetApi = void* const* (*)(std::uint32_t version);
    void* library = dlopen(path, RTLD_LAZY);
    void* entry = library != nullptr ? dlsym(library, "OrtGetApiBase") : nullptr;
    if (entry == nullptr) throw std::runtime_error(dlerror());
    functions_ = (*reinterpret_cast<const GetApi* (*)()>(entry)())(16);
    if (functions_ == nullptr) throw std::runtime_error("ONNX Runtime is older than 1.16");
  }

  template <class... Arguments>
  void operator()(Function function, Arguments... arguments) const {
    if (void* status = reinterpret_cast<void* (*)(Arguments...)>(functions_[function])(arguments...))
      throw std::runtime_error(
          reinterpret_cast<const char* (*)(void*)>(functions_[get_error_message])(status));
  }

 private:
  void* const* functions_;
};

void* open_session(const Runtime& call, const std::vector<std::string>& words) {
  constexpr int errors_only = 3;
  constexpr int all_optimisations = 99;
  const std::string mode = words.size() > 4 ? words[4] : "";
  void* environment = nullptr;
  void* options = nullptr;
  void* session = nullptr;
  call(create_env, errors_only, "benchmark", &environment);
  call(disable_telemetry_events, environment);
  call(create_session_options, &options);
  call(set_intra_op_num_threads, options, std::stoi(words.at(2)));
  call(set_session_graph_optimization_level, options, mode == "prepared" ? 0 : all_optimisations);
  if (mode == "prepare") call(set_optimized_model_file_path, options, words.at(5).c_str());
  call(create_session, environment, words.at(3).c_str(), options, &session);
  return session;
}

void answer(const Runtime& call, void* session, std::vector<std::int64_t> ids) {
  constexpr int int64_type = 7;
  constexpr std::size_t features = 384;
  std::vector<std::int64_t> mask(ids.size(), 1);
  const std::int64_t shape[] = {1, static_cast<std::int64_t>(ids.size())};
  void* memory = nullptr;
  void* allocator = nullptr;
  call(create_cpu_memory_info, 0, 0, &memory);
  call(get_allocator_with_default_options, &allocator);

  const char* input_names[] = {"input_ids", "attention_mask"};
  char* output_names[2] = {};
  void* inputs[2] = {};
  void* outputs[2] = {};
  constexpr std::size_t both = 2;
  for (std::size_t i = 0; i < both; ++i) {
    call(create_tensor_with_data, memory, i == 0 ? ids.data() : mask.data(), 8 * ids.size(), shape, both,
         int64_type, &inputs[i]);
    call(session_get_output_name, session, i, allocator, &output_names[i]);
  }
  call(run, session, nullptr, input_names, inputs, both, output_names, both, outputs);
  float* states = nullptr;
  call(get_tensor_mutable_data, outputs[0], &states);
  for (std::size_t feature = 0; feature < features; ++feature) {
    double sum = 0;
    for (std::size_t token = 0; token < ids.size(); ++token) sum += states[token * features + feature];
    std::printf("%g ", sum / static_cast<double>(ids.size()));
  }
  std::printf("\n");
  std::fflush(stdout);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv, argv + argc);
  const Runtime call(words.at(1).c_str());
  void* session = open_session(call, words);
  std::vector<std::int64_t> ids;
  for (std::int64_t id = 0; std::cin >> id;) ids.push_back(id);
  answer(call, session, ids);
} catch (const std::exception& error) {
  std::cerr << "first_result_onnx: " << error.what() << '\n';
  return 1;
}
