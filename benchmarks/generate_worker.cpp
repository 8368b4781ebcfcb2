// generate_worker MODEL DEVICE THREADS WEIGHTS: kiln's side of generate_compare.py and generate_gpu.py.
// WEIGHTS is a floating-point type or int8. It answers each line with one:
//
//     prompt LENGTH      the seconds to read that many tokens into an empty cache
//     decode DEPTH N     the seconds of N steps, after DEPTH tokens
//     bytes DEPTH        the least that such a step reads: the weights once, and that much of the cache
//     bandwidth          the bytes that the threads read from memory in a second
//     logits LENGTH FILE saves the logits of the third step after a prompt of that length

#include <kiln/kiln.h>

#include <chrono>
#include <iostream>
#include <string>

#include "bandwidth.h"
#include "generate/conversation.h"

namespace {

using kiln::generate::Conversation;

template <class Work>
double seconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Reads arbitrary tokens, as llama-bench does, and waits for the logits.
kiln::Tensor read(Conversation& conversation, std::int64_t count) {
  kiln::generate::Tokens tokens;
  for (std::int64_t i = 0; i < count; ++i) tokens.push_back((conversation.length() + i) * 37 % 251);
  return conversation.read(tokens).to(kiln::Device());
}

void go_to(Conversation& conversation, std::int64_t depth) {
  conversation.rewind(depth);
  if (conversation.length() < depth) read(conversation, depth - conversation.length());
}

std::int64_t bytes_of_a_step(const Conversation& conversation, std::int64_t depth) {
  const kiln::Model& model = conversation.model();
  std::int64_t bytes = 0;
  for (const auto& tensors : {model.named_parameters(), model.named_buffers()}) {
    for (const auto& [name, tensor] : tensors) {
      const auto whole = static_cast<std::int64_t>(tensor.numel() * kiln::element_size(tensor.dtype()));
      bytes += name.find("_cache") != std::string::npos ? whole / conversation.capacity() * depth : whole;
    }
  }
  return bytes;
}

double bandwidth() {
  static const kiln::Tensor memory = kiln::ones({benchmark::streamed_bytes / 4}, {.device = kiln::Device()});
  return benchmark::streamed_bytes /
         seconds_of([] { benchmark::read_on_threads(memory.data_ptr(), kiln::get_num_threads()); });
}

void serve(Conversation conversation) {
  std::cout << kiln::describe(conversation.model().device()) << std::endl;
  std::int64_t length = 0;
  std::int64_t count = 0;
  for (std::string command, path; std::cin >> command; std::cout << std::endl) {
    if (command == "prompt" && std::cin >> length) {
      conversation.rewind(0);
      std::cout << seconds_of([&] { read(conversation, length); });
    } else if (command == "decode" && std::cin >> length >> count) {
      go_to(conversation, length);
      std::cout << seconds_of([&] {
        for (std::int64_t i = 0; i < count; ++i) read(conversation, 1);
      });
    } else if (command == "bytes" && std::cin >> length) {
      std::cout << bytes_of_a_step(conversation, length);
    } else if (command == "bandwidth") {
      std::cout << bandwidth();
    } else if (command == "logits" && std::getline(std::cin >> length >> std::ws, path)) {
      go_to(conversation, length);
      read(conversation, 1);
      read(conversation, 1);
      kiln::save(kiln::NamedTensors{{"logits", read(conversation, 1)}}, path);
    }
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 5) throw std::runtime_error("usage: generate_worker MODEL DEVICE THREADS WEIGHTS");
  kiln::set_default_device(argv[2]);
  kiln::set_num_threads(std::stoi(argv[3]));
  const std::optional<kiln::DType> type = kiln::parse_dtype(argv[4]);
  if (!type) throw std::runtime_error(std::string("there is no dtype ") + argv[4]);
  kiln::ModelOptions options;
  (type == kiln::int8 ? options.weights : options.dtype) = type;
  serve(Conversation(kiln::load_model(argv[1], options)));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
