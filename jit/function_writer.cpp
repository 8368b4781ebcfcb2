#include "jit/function_writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

namespace kiln::jit {
namespace {

void note_libm_call(const Node& node, Usage& usage) {
  usage.needs_libm = true;
  // Those of templates/cpu/exponentials.h.
  constexpr std::string_view inline_functions[] = {"erf", "exp", "normal_distribution", "one_plus_exp",
                                                   "tanh"};
  const bool is_inline = node.type == Type::f32 && std::ranges::count(inline_functions, node.libm) != 0;
  if (is_inline || node.libm == "fmod" || node.libm == "lgamma") return;
  usage.libm_calls.insert(
      fmt::format("KILN_SAME_BITS_{}({}, {})", node.arguments.size(), node.libm, value_name(node.type)));
}

}  // namespace

std::string FunctionWriter::value(const Expr& expr) {
  // A fused expression can be thousands of nodes deep, so this keeps its own stack.
  std::vector<const Node*> pending{&expr.node()};
  while (!pending.empty()) {
    const Node* node = pending.back();
    const std::size_t before = pending.size();
    for (auto argument = node->arguments.rbegin(); argument != node->arguments.rend(); ++argument) {
      if (!names_by_node_.contains(&argument->node())) pending.push_back(&argument->node());
    }
    if (pending.size() != before) continue;
    pending.pop_back();
    if (!names_by_node_.contains(node)) names_by_node_.emplace(node, write(*node));
  }
  return names_by_node_.at(&expr.node());
}

std::string FunctionWriter::write(const Node& node) {
  if (node.kind == Node::Kind::literal)
    throw std::runtime_error("ill-typed expression: a literal has no type");
  if (node.kind == Node::Kind::atom) return node.text;

  std::string text = node.text;
  std::size_t position = 0;
  for (const Expr& argument : node.arguments) {
    position = text.find("{}", position);
    text.replace(position, 2, names_by_node_.at(&argument.node()));
  }
  if (node.kind == Node::Kind::statement) {
    body_ += fmt::format("  {}\n", text);
    return names_by_node_.at(&node.arguments.front().node());
  }

  const auto [entry, is_new] = names_by_text_.try_emplace(text, fmt::format("v{}", names_by_text_.size()));
  if (is_new) {
    body_ += fmt::format("  const {} {} = {};\n", value_name(node.type), entry->second, text);
    constexpr int libm_cost = 8;
    usage_.cost += node.libm.empty() ? 1 : libm_cost;
    if (!node.libm.empty()) note_libm_call(node, usage_);
  }
  return entry->second;
}

std::string FunctionWriter::finish(std::string_view signature, const Exprs& results) {
  std::string fields;
  for (const Expr& result : results) fields += (fields.empty() ? "" : ", ") + value(result);
  return fmt::format("KILN_INLINE {} {{\n{}  return {{{}}};\n}}\n\n", signature, body_, fields);
}

}  // namespace kiln::jit
