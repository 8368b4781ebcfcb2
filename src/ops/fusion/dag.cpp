#include "ops/fusion/dag.h"

#include <algorithm>
#include <charconv>

#include "core/element.h"
#include "kiln/fuse.h"
#include "ops/fusion/text.h"

namespace kiln::ops::fusion {
namespace {

constexpr std::string_view return_words[] = {"return", "return.sum", "return.mean", "return.amax",
                                             "return.amin"};
constexpr std::string_view cast_prefix = "to.";

std::string head_of(const Step& step) {
  switch (step.kind) {
    case Step::Kind::argument:
      return "in";
    case Step::Kind::constant:
      return to_string(step.constant);
    case Step::Kind::operation:
      return full_name(step.operation->forward);
    case Step::Kind::cast:
      return std::string(cast_prefix).append(to_string(step.dtype));
    case Step::Kind::largest:
      return "largest";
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
  if (word == "detach") return {.kind = Step::Kind::detach};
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

StepType operation_type(const Step& step, const std::vector<StepType>& earlier) {
  std::vector<OperandType> operands;
  Standing standing = Standing::number;
  for (const int operand : step.operands) {
    operands.push_back(earlier[operand].type);
    standing = std::max(standing, operands.back().standing);
  }
  ResolvedTypes types = resolve_types(*step.operation, step.operation->name, operands);
  // Arithmetic on numbers alone is the host language's: it gives a number, in double precision.
  if (standing == Standing::number && types.promoted == float32) types.promoted = float64;
  if (standing == Standing::number && types.result == float32) types.result = float64;
  return {{types.result, standing}, types.promoted};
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
  if (graph.arity > max_fused_inputs)
    fail(fuse_op, "the function has {} inputs; the most is {}", graph.arity, max_fused_inputs);
  return graph;
}

double largest_of(const Step& step, const std::vector<StepType>& types) {
  const DType dtype = types[step.operands[0]].type.dtype;
  return is_floating_point(dtype) ? largest_finite(dtype) : 0;
}

std::vector<StepType> infer_types(const Graph& graph, std::span<const OperandType> arguments) {
  std::vector<StepType> types;
  for (const Step& step : graph.steps) {
    switch (step.kind) {
      case Step::Kind::argument:
        types.push_back({arguments[types.size()]});
        break;
      case Step::Kind::constant:
        types.push_back({{step.constant.dtype(), Standing::number}});
        break;
      case Step::Kind::operation:
        types.push_back(operation_type(step, types));
        break;
      case Step::Kind::cast:
        types.push_back({{step.dtype, std::max(types[step.operands[0]].type.standing, Standing::zero_dim)}});
        break;
      case Step::Kind::detach:
        types.push_back({types[step.operands[0]].type});
        break;
      case Step::Kind::largest:
        types.push_back({{float64, Standing::number}});
        break;
    }
  }
  return types;
}

}  // namespace kiln::ops::fusion
