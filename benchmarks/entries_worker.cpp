// entries_worker THREADS: kiln's side of entries_compare.py. It answers each of these lines with one line.
//
//   list                             the table, as JSON
//   prepare ENTRY FILE ARGUMENT...   runs that entry and saves its results; answers "ok" or the error
//   time N                           the seconds of N more such calls
//
// There is an argument for each parameter: "default", "literal TEXT", "text TEXT", "dtype NAME",
// "tensor FILE ORDER", or "list COUNT ARGUMENT...". ORDER is the permutation that gives the tensor its
// layout.

#include <kiln/kiln.h>
#include <kiln/table.h>

#include <chrono>
#include <iomanip>
#include <iostream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace {

using kiln::table::Entry;
using kiln::table::Parameter;
using kiln::table::Value;

std::string next_word(std::istream& words) {
  std::string word;
  words >> std::quoted(word);
  return word;
}

Value read_argument(std::istream& words, const Parameter& parameter) {
  const std::string kind = next_word(words);
  if (kind == "default") return parameter.default_value.value();
  const std::string word = next_word(words);
  if (kind == "text") return word;
  if (kind == "literal") return kiln::table::parse_signature("f(x=" + word + ")").at(0).default_value.value();
  if (kind == "tensor") {
    const kiln::Tensor stored = kiln::load_safetensors(word)["x"].clone();
    return kiln::table::call("permute", {{"input", stored}, {"dims", read_argument(words, parameter)}});
  }
  if (kind == "list") {
    std::vector<Value> items(std::stoul(word));
    for (Value& item : items) item = read_argument(words, parameter);
    return items;
  }
  for (const kiln::DType dtype : {kiln::bool_, kiln::uint8, kiln::int8, kiln::int16, kiln::int32, kiln::int64,
                                  kiln::float16, kiln::bfloat16, kiln::float32, kiln::float64}) {
    if (word == to_string(dtype)) return dtype;
  }
  throw std::runtime_error("unknown argument " + kind + " " + word);
}

/// Numbers become 0-dim tensors, and what is neither is left out.
void collect(const Value& value, kiln::NamedTensors& results) {
  for (const Value& item : value.items()) collect(item, results);
  if (!value.is_tensor() && !value.is_number()) return;
  results.insert_or_assign(
      std::to_string(results.size()),
      value.is_tensor() ? value.tensor() : kiln::full({}, value.real(), {.dtype = kiln::float64}));
}

class PreparedCall {
 public:
  void prepare(const Entry& entry, std::istream& words) {
    entry_ = &entry;
    parameters_ = kiln::table::parse_signature(entry.signature);
    values_.clear();
    pointers_.clear();
    for (const Parameter& parameter : parameters_) values_.push_back(read_argument(words, parameter));
    for (const Value& value : values_) pointers_.push_back(&value);
    name_ = entry.name().substr(entry.name().rfind('.') + 1);
  }

  Value operator()() const { return entry_->run(kiln::table::Args(name_, parameters_, pointers_.data())); }

 private:
  const Entry* entry_ = nullptr;
  std::string_view name_;
  std::vector<Parameter> parameters_;
  std::vector<Value> values_;
  std::vector<const Value*> pointers_;
};

void print_table(const std::vector<const Entry*>& entries) {
  for (const Entry* entry : entries) {
    std::cout << (entry == entries.front() ? "[[" : ", [") << std::quoted(entry->name()) << ", "
              << entry->forms << ", " << std::quoted(entry->sample) << ", [";
    const char* separator = "";
    for (const Parameter& parameter : kiln::table::parse_signature(entry->signature)) {
      std::cout << separator << '[' << std::quoted(parameter.name) << ", " << !parameter.default_value << ", "
                << parameter.keyword_only << ", " << parameter.variadic << ']';
      separator = ", ";
    }
    std::cout << "]]";
  }
  std::cout << ']';
}

/// This process is stopped after each answer. A thread of the pool that was still spinning would take the
/// lost time for a crowded core, and sit out the next turn.
void finish_answer() {
  std::this_thread::sleep_for(std::chrono::microseconds(600));
  std::cout << std::endl;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: entries_worker THREADS");
  kiln::set_num_threads(std::stoi(argv[1]));
  kiln::set_default_device(kiln::Device());
  std::vector<const Entry*> entries;
  for (const kiln::table::Family& family : kiln::table::families()) {
    for (const Entry& entry : family.entries) entries.push_back(&entry);
  }
  std::cout << kiln::describe(kiln::Device()) << std::endl;

  PreparedCall call;
  for (std::string line; std::getline(std::cin, line); finish_answer()) {
    std::istringstream words(line);
    const std::string command = next_word(words);
    if (command == "list") {
      print_table(entries);
    } else if (command == "time") {
      // The first call wakes the threads and fills the caches.
      call();
      const auto start = std::chrono::steady_clock::now();
      for (int left = std::stoi(next_word(words)); left > 0; --left) call();
      std::cout << std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    } else {
      try {
        const Entry& entry = *entries.at(std::stoul(next_word(words)));
        const std::string file = next_word(words);
        call.prepare(entry, words);
        kiln::NamedTensors results;
        collect(call(), results);
        kiln::save(results, file);
        std::cout << "ok";
      } catch (const kiln::Error& error) {
        const std::string_view message = error.what();
        std::cout << message.substr(0, message.find('\n'));
      }
    }
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
