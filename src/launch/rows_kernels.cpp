#include "launch/rows_kernels.h"

#include <fmt/core.h>

#include <string>

#include "jit/function_writer.h"

namespace kiln::launch {
namespace {

/// In the order of their arguments.
constexpr std::string_view row_tables[] = {"INPUT", "OUTPUT", "GRAD", "WEIGHT", "BIAS", "MOMENTS"};

struct NamedRowKernel {
  Definition definition;
  RowKernel kernel;
};

template <RowOperation operation>
constexpr Definition define_rows(std::string_view name, std::string_view part = {}) {
  return {.name = name,
          .part = part,
          .build = [](RecipeBuilder& builder, const void*) { build_rows(builder, operation); },
          .is_backward = operation >= RowOperation::softmax_backward};
}

/// They add up the parts of the parameters' gradients.
constexpr std::string_view norm_companions =
    "layer_norm.total({5}) -> {0}\nlayer_norm.total({5}) -> {3}\nlayer_norm.total({5}) -> {5}";

using Op = RowOperation;
constexpr NamedRowKernel row_kernels[] = {
    {define_rows<Op::softmax>("softmax"), {"Softmax", true, false, 1}},
    {define_rows<Op::masked_softmax>("softmax", "safe"), {"MaskedSoftmax", true, false, 1}},
    {define_rows<Op::log_softmax>("log_softmax"), {"LogSoftmax", true, false, 1}},
    {define_rows<Op::layer_norm>("layer_norm"), {"Norm<true>", false, false, 2}},
    {define_rows<Op::rms_norm>("rms_norm"), {"Norm<false>", false, false, 2}},
    {define_rows<Op::cross_entropy>("cross_entropy", "rows"), {"CrossEntropy", true, false, 1}},
    {define_rows<Op::softmax_backward>("softmax"), {"SoftmaxBackward", true, true, 1}},
    {define_rows<Op::log_softmax_backward>("log_softmax"), {"LogSoftmaxBackward", true, true, 1}},
    {define_rows<Op::cross_entropy_backward>("cross_entropy", "rows"),
     {"CrossEntropyBackward", true, false, 0}},
    {define_rows<Op::layer_norm_backward>("layer_norm").with_companions(norm_companions),
     {"NormBackward<true>", false, true, 3, 2}},
    {define_rows<Op::rms_norm_backward>("rms_norm").with_companions(norm_companions),
     {"NormBackward<false>", false, true, 3, 1}},
};

const Registration rows_registration{
    &row_kernels[0].definition, &row_kernels[1].definition, &row_kernels[2].definition,
    &row_kernels[3].definition, &row_kernels[4].definition, &row_kernels[5].definition,
    &row_kernels[6].definition, &row_kernels[7].definition, &row_kernels[8].definition,
    &row_kernels[9].definition, &row_kernels[10].definition};

/// The CPU's libm functions that the formulas call. A kernel may define each only once, and the source of a
/// prologue already has those that it calls.
std::string libm_lines(const jit::Recipe& recipe) {
  jit::Usage usage;
  jit::FunctionWriter writer(usage);
  for (const jit::Expr& effect : recipe.effects) writer.value(effect);
  for (const jit::Expr& result : recipe.results) writer.value(result);
  std::string lines = "#ifdef KILN_SAME_BITS_1\n";
  for (const char* function : {"exp, f64", "log, f32", "log, f64"}) {
    const std::string line = fmt::format("KILN_SAME_BITS_1({})", function);
    if (!usage.libm_calls.contains(line)) lines += line + "\n";
  }
  return lines + "#endif\n";
}

/// The prologue's own tables come first, as its expressions number them. Then come the row's, and then the
/// prologue's operands. Returns the source that finds those.
std::string adopt_prologue(jit::Recipe& recipe, const jit::Recipe& prologue) {
  const std::size_t input = prologue.tables.size();
  std::size_t next = input + std::size(row_tables);
  std::string pointers;
  const auto add = [&](jit::Type type, std::size_t table) {
    pointers += fmt::format("({}*)context.t{}, ", storage_name(type), table);
  };
  for (const jit::Input& operand : prologue.inputs) {
    if (operand.is_counter) pointers += "Counter{}, ";
    if (!operand.is_counter) add(operand.type, next++);
  }
  for (std::size_t i = 0; i < prologue.outputs.size(); ++i) add(prologue.outputs[i], i == 0 ? input : next++);
  if (prologue.family != jit::map_family || prologue.outputs.empty() || next != recipe.tables.size() ||
      prologue.outputs[0] != recipe.tables[input] || prologue.numbers.size() + 1 != recipe.numbers.size())
    fail(recipe.name, "the arguments do not suit the prologue");
  recipe.inputs = prologue.inputs;
  recipe.outputs = prologue.outputs;
  recipe.results = prologue.results;
  recipe.effects = prologue.effects;
  return fmt::format("{}\n#define KILN_POINTERS {{{}}}\n", prologue.snippet, pointers);
}

}  // namespace

const Definition& row_definition(RowOperation operation) {
  return row_kernels[static_cast<int>(operation)].definition;
}

const RowKernel& row_kernel(RowOperation operation) {
  return row_kernels[static_cast<int>(operation)].kernel;
}

void build_rows(RecipeBuilder& builder, RowOperation operation, const jit::Recipe* prologue) {
  const RowKernel& kernel = row_kernel(operation);
  jit::Recipe& recipe = builder.recipe();
  std::size_t table = prologue != nullptr ? prologue->tables.size() : 0;
  if (recipe.tables.size() < table + std::size(row_tables) || recipe.numbers.empty())
    fail(recipe.name, "an argument is missing");
  if (prologue != nullptr && !takes_prologue(operation)) fail(recipe.name, "the operation takes no prologue");

  const jit::Type element = recipe.tables[table];
  std::string snippet = prologue != nullptr ? adopt_prologue(recipe, *prologue) : "";
  snippet += libm_lines(recipe);
  snippet += fmt::format("#define KILN_ROW_OPERATION {}\n#define KILN_ROW_ELEMENT {}\n", kernel.formula,
                         storage_name(element));
  for (const std::string_view name : row_tables)
    snippet += fmt::format("#define KILN_{} t{}\n", name, table++);
  snippet += fmt::format("#define KILN_EPSILON n{}\n#define KILN_HAS_BIAS {}", recipe.numbers.size() - 1,
                         builder.attribute(1));
  recipe.family = "rows";
  recipe.snippet = std::move(snippet);
  recipe.constants = {{"has_weight", builder.attribute(0)},
                      {"has_bias", builder.attribute(1)},
                      {"gives_moments", builder.attribute(2)},
                      {"has_inner", kernel.has_inner && prologue == nullptr},
                      {"cpu_strip_rows", cpu_strip_rows},
                      {"cpu_buffer_elements", cpu_row_buffer},
                      {"cuda_max_group", cuda_max_group},
                      {"cuda_streamed_packs", kernel.streamed_packs()},
                      {"cuda_held_packs", kernel.held_packs(size_of(element))}};
  if (prologue != nullptr)
    recipe.constants.insert(recipe.constants.end(), prologue->constants.begin(), prologue->constants.end());
}

}  // namespace kiln::launch
