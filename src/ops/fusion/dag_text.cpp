// Graphs as manifests store them.

#include <algorithm>
#include <charconv>

#include "jit/variant.h"
#include "ops/fusion/dag.h"
#include "ops/fusion/text.h"

namespace kiln::ops::fusion {
namespace {

constexpr std::string_view return_words[] = {"return", "return.sum", "return.mean", "return.amax",
                                             "return.amin"};
constexpr std::string_view cast_prefix = "to.";

std::string head_of(const Step& step) {
  switch (step.kind) {
    case Step::Kind::argument:
      return step.dtype == float32 ? "in" : std::string("in.").append(to_string(step.dtype));
    case Step::Kind::constant:
      return to_string(step.constant);
    case Step::Kind::operation:
      return full_name(step.operation->forward);
    case Step::Kind::cast:
      return std::string(cast_prefix).append(to_string(step.dtype));
    case Step::Kind::largest:
      return "largest";
    case Step::Kind::widen:
      return "widen";
    case Step::Kind::detach:
      break;
  }
  return "detach";
}

template <class T>
std::optional<T> parse_number(std::string_view word) {
  T value{};
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  return error == std::errc() && end == word.data() + word.size() ? std::optional(value) : std::nullopt;
}

Step parse_head(std::string_view word) {
  if (word == "in") return {};
  if (word == "in.float16") return {.dtype = float16};
  if (word == "in.bfloat16") return {.dtype = bfloat16};
  if (word == "detach") return {.kind = Step::Kind::detach};
  if (word == "widen") return {.kind = Step::Kind::widen};
  if (word == "largest") return {.kind = Step::Kind::largest};
  if (word == "True" || word == "False") return {.kind = Step::Kind::constant, .constant = word == "True"};
  if (const auto integer = parse_number<std::int64_t>(word))
    return {.kind = Step::Kind::constant, .constant = *integer};
  if (const auto real = parse_number<double>(word)) return {.kind = Step::Kind::constant, .constant = *real};
  if (word.starts_with(cast_prefix)) {
    if (const auto dtype = parse_dtype(word.substr(cast_prefix.size())))
      return {.kind = Step::Kind::cast, .dtype = *dtype};
  }
  if (const Elementwise* operation = find_elementwise(word))
    return {.kind = Step::Kind::operation, .operation = operation};
  fail(fuse_op, "there is no elementwise operation named '{}'", word);
}

std::vector<int> parse_operands(std::string_view words, const Graph& graph, std::size_t expected) {
  const std::string_view all = words;
  std::vector<int> operands;
  while (!words.empty()) {
    const int step = parse_number<int>(take_until(words, " ")).value_or(-1);
    if (step < 0 || step >= static_cast<int>(graph.steps.size()))
      fail(fuse_op, "'{}' names a step that does not come before", all);
    operands.push_back(step);
  }
  if (operands.size() != expected) fail(fuse_op, "expected {} operands, got '{}'", expected, all);
  return operands;
}

std::size_t operand_count(const Step& step) {
  if (step.kind == Step::Kind::operation) return step.operation->arity();
  return step.kind == Step::Kind::argument || step.kind == Step::Kind::constant ? 0 : 1;
}

}  // namespace

std::string to_text(const Graph& graph) {
  std::string text;
  for (const Step& step : graph.steps) {
    text += head_of(step);
    for (const int operand : step.operands) text += " " + std::to_string(operand);
    text += "; ";
  }
  for (const Result& result : graph.results)
    text += fmt::format("{} {}; ", return_words[static_cast<int>(result.closing)], result.step);
  return text.substr(0, text.size() - 2);
}

Graph parse_graph(std::string_view text) {
  Graph graph;
  std::vector<int> depths;
  while (!text.empty()) {
    std::string_view words = take_until(text, "; ");
    const std::string_view head = take_until(words, " ");
    if (const auto* word = std::find(std::begin(return_words), std::end(return_words), head);
        word != std::end(return_words)) {
      graph.results.push_back(
          {parse_operands(words, graph, 1)[0], static_cast<Closing>(word - return_words)});
      if ((word != return_words) != graph.reduces())
        fail(fuse_op, "either every result of a kernel is reduced or none is");
      continue;
    }
    Step step = parse_head(head);
    step.operands = parse_operands(words, graph, operand_count(step));
    if (step.kind == Step::Kind::argument && graph.arity++ != static_cast<int>(graph.steps.size()))
      fail(fuse_op, "the arguments must come first");
    int depth = 0;
    for (const int operand : step.operands) depth = std::max(depth, depths[operand] + 1);
    if (depth > max_depth) fail(fuse_op, "the function is more than {} operations deep", max_depth);
    depths.push_back(depth);
    graph.steps.push_back(std::move(step));
  }
  if (graph.results.empty()) fail(fuse_op, "the function returns nothing");
  if (graph.arity > max_kernel_arguments)
    fail(fuse_op, "the kernel has {} inputs; the most is {}", graph.arity, max_kernel_arguments);
  if (graph.results.size() > jit::max_operands)
    fail(fuse_op, "the kernel has {} results; the most is {}", graph.results.size(), jit::max_operands);
  return graph;
}

std::string to_text(const JoinedGraphs& graphs) {
  std::string text = to_text(graphs.reduction) + " | " + to_text(graphs.sequel) + " |";
  for (const int total : graphs.totals) text += " " + std::to_string(total);
  return text;
}

JoinedGraphs parse_joined(std::string_view text) {
  JoinedGraphs graphs{parse_graph(take_until(text, " | ")), parse_graph(take_until(text, " | ")), {}};
  if (!graphs.reduction.reduces() || graphs.sequel.reduces())
    fail(fuse_op, "expected a reduction and then elementwise work");
  while (!text.empty()) {
    const int total = parse_number<int>(take_until(text, " ")).value_or(-1);
    if (total < 0 || total >= std::ssize(graphs.reduction.results) ||
        std::ssize(graphs.totals) == graphs.sequel.arity)
      fail(fuse_op, "expected a result of the reduction for each of the sequel's last arguments");
    graphs.totals.push_back(total);
  }
  return graphs;
}

}  // namespace kiln::ops::fusion
