// Streams a language model's answers, from a decoder that was exported with its KV cache.

#include <fmt/format.h>
#include <kiln/kiln.h>

#include <CLI/CLI.hpp>
#include <filesystem>
#include <iostream>
#include <iterator>
#include <limits>
#include <list>

#include "common/choose_device.h"
#include "generate/answer.h"
#include "generate/chat_form.h"
#include "generate/unicode.h"

namespace kiln::generate {
namespace {

struct Options {
  std::vector<std::string> prompts;
  std::filesystem::path model;
  std::string tokenizer;
  std::string dtype;
  std::string weights;
  std::string device;
  int threads = 0;
  Sampling sampling{.temperature = 0.2, .top_p = 0.9, .seed = std::random_device()()};
  std::int64_t max_tokens = std::numeric_limits<std::int64_t>::max();
  std::int64_t chunk = 512;
  bool is_raw = false;
  bool shows_ids = false;
  bool only_tokenizes = false;
  bool scores = false;
};

void describe(CLI::App& app, Options& options) {
  const CLI::Range positive(1, std::numeric_limits<int>::max());
  app.add_option("prompts", options.prompts, "Each starts a conversation of its own; - is standard input")
      ->required();
  app.add_option("--model", options.model, "A .pt2 file such as examples/generate/export.py writes");
  app.add_option("--tokenizer", options.tokenizer, "By default the tokenizer.json beside the model");
  app.add_option("--temperature", options.sampling.temperature, "0 always takes the likeliest token")
      ->capture_default_str();
  app.add_option("--top-p", options.sampling.top_p, "Draw from the likeliest tokens that sum to this")
      ->capture_default_str();
  app.add_option("--seed", options.sampling.seed, "Random by default");
  app.add_option("--max-tokens", options.max_tokens, "The most tokens in an answer")->check(positive);
  app.add_option("--chunk", options.chunk, "The most tokens of a prompt in one call")
      ->check(positive)
      ->capture_default_str();
  app.add_option("--dtype", options.dtype, "Of the products and their weights")
      ->check(CLI::IsMember({"float32", "bfloat16", "float16", "float64"}));
  app.add_option("--weights", options.weights, "Quantise the weights at load")
      ->check(CLI::IsMember({"int8"}));
  app.add_option("--device", options.device, "cpu, cuda, cuda:N or auto");
  app.add_option("--threads", options.threads, "Every core by default")->check(positive);
  app.add_flag("--raw", options.is_raw, "Continue the text, with no chat template around it");
  app.add_flag("--ids", options.shows_ids, "Print the answer's token ids instead of its text");
  CLI::Option* tokenize =
      app.add_flag("--tokenize", options.only_tokenizes, "Only print each text's token ids");
  app.add_flag("--perplexity", options.scores, "Only print the model's perplexity on each text")
      ->excludes(tokenize);
}

/// The conversations share the first one's weights, and each has a cache of its own.
std::list<Conversation> start_conversations(const Options& options, std::size_t count) {
  if (options.threads > 0) set_num_threads(options.threads);
  const ModelOptions how{.device = examples::choose_device(options.device),
                         .dtype = parse_dtype(options.dtype),
                         .weights = parse_dtype(options.weights)};
  std::list<Conversation> conversations;
  while (conversations.size() < count) {
    Model model = load_model(options.model, how);
    if (!conversations.empty()) model.share_weights(conversations.front().model());
    conversations.emplace_back(std::move(model), options.chunk);
  }
  return conversations;
}

/// An answer, and what of it has not been printed yet.
struct Stream {
  Answer answer;
  WholeCharacters characters{};
  std::string unprinted{};
  const char* separator = "";

  bool advance(const Tokenizer& tokenizer, bool shows_ids) {
    const std::optional<Token> token = answer.next();
    if (!token) {
      unprinted += characters.finish();
    } else if (shows_ids) {
      unprinted += std::exchange(separator, " ") + std::to_string(*token);
    } else {
      unprinted += characters.add(tokenizer.bytes_of(*token));
    }
    return token.has_value();
  }
};

/// The conversations take turns, a token each. The earliest that is unfinished is shown as it grows.
void converse(const Options& options, const Tokenizer& tokenizer) {
  ChatForm form(std::filesystem::path(options.model).replace_extension(".chat.json"), tokenizer);
  if (options.is_raw) form.before = form.after = "";
  std::list<Conversation> conversations = start_conversations(options, options.prompts.size());
  std::list<Stream> streams;
  for (Conversation& conversation : conversations) {
    const Tokens prompt = form.encode(options.prompts[streams.size()], tokenizer);
    streams.push_back({Answer(conversation, prompt, options.sampling, form.stops, options.max_tokens)});
  }
  while (!streams.empty()) {
    const bool goes_on = streams.front().advance(tokenizer, options.shows_ids);
    std::cout << std::exchange(streams.front().unprinted, {}) << (goes_on ? "" : "\n") << std::flush;
    if (!std::cout) throw std::runtime_error("cannot write the answer");
    std::for_each(std::next(streams.begin()), streams.end(),
                  [&](Stream& stream) { stream.advance(tokenizer, options.shows_ids); });
    if (goes_on) continue;
    fmt::print(stderr, "{}\n", streams.front().answer.summary());
    streams.pop_front();
  }
}

void score(const Options& options, const Tokenizer& tokenizer) {
  std::list<Conversation> conversations = start_conversations(options, 1);
  for (const std::string& text : options.prompts) {
    const Tokens tokens = tokenizer.encode_framed(text);
    conversations.front().rewind(0);
    fmt::print("perplexity {:.4f} on {} tokens\n", conversations.front().perplexity(tokens), tokens.size());
  }
}

void run(Options options) {
  if (options.model.empty() && (!options.only_tokenizes || options.tokenizer.empty()))
    throw std::runtime_error("--model is required; `scripts/run generate` exports one");
  if (!options.model.empty() && !exists(options.model))
    throw std::runtime_error("there is no file " + options.model.string());
  if (options.tokenizer.empty()) options.tokenizer = options.model.parent_path() / "tokenizer.json";
  for (std::string& prompt : options.prompts) {
    if (prompt == "-") prompt.assign(std::istreambuf_iterator<char>(std::cin), {});
  }
  const Tokenizer tokenizer(options.tokenizer);
  if (!options.only_tokenizes)
    return options.scores ? score(options, tokenizer) : converse(options, tokenizer);
  for (const std::string& text : options.prompts)
    fmt::print("{}\n", fmt::join(tokenizer.encode_framed(text), " "));
}

}  // namespace
}  // namespace kiln::generate

int main(int argc, char** argv) try {
  CLI::App app("Streams a language model's answer to each prompt.", "generate");
  kiln::generate::Options options;
  kiln::generate::describe(app, options);
  CLI11_PARSE(app, argc, argv);
  kiln::generate::run(std::move(options));
} catch (const std::exception& error) {
  fmt::print(stderr, "generate: {}\n", error.what());
  return 1;
}
