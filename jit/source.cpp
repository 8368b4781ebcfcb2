#include "jit/source.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "jit/exactness.h"
#include "jit/function_writer.h"
#include "jit/templates.h"

namespace kiln::jit {
namespace {

const TemplateFile* find_template(std::string_view path) {
  for (const TemplateFile& file : template_files()) {
    if (file.path == path) return &file;
  }
  return nullptr;
}

std::string_view template_text(const Recipe& recipe, Form form, Platform platform) {
  constexpr std::string_view suffixes[] = {"",       "_scalar", "_contiguous", "_strided",
                                           "_tiled", "_rows",   "_columns"};
  // The general variant is the most flexible template with nothing specialised.
  if (form == Form::general && recipe.family == map_family) form = Form::strided;
  if (form == Form::general && recipe.family == reduce_family) form = Form::rows;
  const bool cuda = platform == Platform::cuda;
  const std::string path = fmt::format("{}/{}{}.{}", cuda ? "cuda" : "cpu", recipe.family,
                                       suffixes[static_cast<int>(form)], cuda ? "cu" : "cpp");
  const TemplateFile* file = find_template(path);
  if (file == nullptr)
    throw std::runtime_error(fmt::format("{}: there is no template {}", recipe.name, path));
  return file->text;
}

std::string list_of(std::string_view macro, char letter, const std::vector<Type>& types, bool as_values) {
  std::string text = fmt::format("#define {}(X)", macro);
  for (std::size_t i = 0; i < types.size(); ++i) {
    text += fmt::format(" X({}{}, {})", letter, i, as_values ? value_name(types[i]) : storage_name(types[i]));
  }
  return text + "\n";
}

/// A GPU rounds to bfloat16 for no cost that shows.
bool stores_exactly(const Recipe& recipe, std::size_t output, Platform platform) {
  return platform == Platform::cpu && recipe.family == map_family &&
         recipe.outputs.at(output) == Type::bf16 &&
         is_exact_bf16(cast(recipe.results.at(output), Type::f32), recipe);
}

std::string operand_lists(const Recipe& recipe, const Variant& variant, Platform platform) {
  constexpr std::string_view access_names[] = {"strided", "dense", "uniform", "transposed"};
  int operand = 0;
  const auto item = [&](char letter, std::size_t i, std::string_view type) {
    return fmt::format(" X({}{}, {}, {})", letter, i, type,
                       access_names[static_cast<int>(variant.access(operand++))]);
  };
  std::string text = "#define KILN_INPUTS(X)";
  for (std::size_t i = 0; i < recipe.inputs.size(); ++i) {
    text += item('x', i, recipe.inputs[i].is_counter ? "Counter" : storage_name(recipe.inputs[i].type));
  }
  text += "\n#define KILN_OUTPUTS(X)";
  for (std::size_t i = 0; i < recipe.outputs.size(); ++i)
    text +=
        item('y', i, stores_exactly(recipe, i, platform) ? "exact_bf16" : storage_name(recipe.outputs[i]));
  text += "\n" + list_of("KILN_TABLES", 't', recipe.tables, false) +
          list_of("KILN_NUMBERS", 'n', recipe.numbers, true);

  std::vector<Type> fields;
  if (recipe.reduction) {
    for (const Expr& field : recipe.reduction->identity) fields.push_back(field.type());
  }
  return text + list_of("KILN_ACCUMULATOR", 'v', fields, true);
}

bool has_f16_operand(const Recipe& recipe) {
  return std::count(recipe.outputs.begin(), recipe.outputs.end(), Type::f16) != 0 ||
         std::any_of(recipe.inputs.begin(), recipe.inputs.end(),
                     [](const Input& input) { return input.type == Type::f16; });
}

/// Whether a whole run may share an index, and so the branch that checks it.
bool may_share_index(const Recipe& recipe, const Variant& variant) {
  for (std::size_t i = 0; i < recipe.inputs.size() && !recipe.tables.empty(); ++i) {
    const Input& input = recipe.inputs[i];
    if (!input.is_counter && !is_float(input.type) && variant.access(static_cast<int>(i)) == Access::uniform)
      return true;
  }
  return false;
}

std::string constants(const Recipe& recipe, const Variant& variant, Platform platform, const Usage& usage) {
  const bool cuda = platform == Platform::cuda;
  std::string text = fmt::format("using Index = {};\n", variant.narrow ? "i32" : "i64");
  const auto define = [&](std::string_view name, int value) {
    text += fmt::format("constexpr int {} = {};\n", name, value);
  };
  define("max_axes", variant.rank != 0 ? variant.rank : max_axes);
  if (cuda) {
    text += fmt::format("constexpr bool rank_is_fixed = {};\n", variant.rank != 0);
    define("block_threads", cuda_block_threads);
    define("pack_width", pack_width(recipe, variant));
  }
  if (!cuda && has_f16_operand(recipe)) text += "#define KILN_HAS_F16\n";
  if (!cuda && may_share_index(recipe, variant)) text += "#define KILN_SHARES_BRANCHES\n";
  if (!cuda && recipe.family == map_family) define("element_cost", usage.cost);
  if (variant.form == Form::tiled) define("tile_size", cuda ? cuda_tile : cpu_tile);
  if (variant.form == Form::columns && !cuda) define("max_columns", cpu_columns);
  for (const auto& [name, value] : recipe.constants)
    text += fmt::format("constexpr i64 {} = {};\n", name, value);
  return text;
}

std::string functions(const Recipe& recipe, Platform platform, Usage& usage) {
  Exprs results;
  for (std::size_t i = 0; i < recipe.results.size(); ++i) {
    // Storing does the rounding to a half type.
    results.push_back(cast(recipe.results[i], compute_type(recipe.outputs.at(i))));
    if (stores_exactly(recipe, i, platform)) results.back() = with_sign_in_bits(results.back());
  }
  FunctionWriter last(usage);
  for (const Expr& effect : recipe.effects) last.value(effect);
  if (!recipe.reduction) {
    return last.finish("Outputs apply(const Inputs& in, const Context& context, u32& fault)", results);
  }
  const Reduction& reduction = *recipe.reduction;
  std::string text = FunctionWriter(usage).finish("Accumulator identity()", reduction.identity);
  text += FunctionWriter(usage).finish(
      "Accumulator map(const Inputs& in, const Context& context, u32& fault)", reduction.map);
  text += FunctionWriter(usage).finish("Accumulator combine(const Accumulator& a, const Accumulator& b)",
                                       reduction.combine);
  return text +
         last.finish(
             "Outputs project(const Accumulator& a, const Inputs& in, const Context& context, u32& fault)",
             results);
}

/// `folder` is that of the template whose text this is, with its slash; an include may name a neighbour.
void expand_into(std::string& out, std::string_view source, std::string_view folder,
                 std::vector<const TemplateFile*>& included) {
  constexpr std::string_view directive = "#include \"";
  while (!source.empty()) {
    const std::string_view line = source.substr(0, source.find('\n'));
    source.remove_prefix(std::min(source.size(), line.size() + 1));
    const TemplateFile* file = nullptr;
    if (line.starts_with(directive) && line.ends_with('"')) {
      const std::string_view name = line.substr(directive.size(), line.size() - directive.size() - 1);
      file = find_template(name);
      if (file == nullptr) file = find_template(std::string(folder).append(name));
    }
    if (file == nullptr) {
      // The pragma is for the host, and the compiler of a kernel would warn of it.
      out.append(line == "#pragma once" ? "" : line).push_back('\n');
    } else if (std::find(included.begin(), included.end(), file) == included.end()) {
      included.push_back(file);
      expand_into(out, file->text, file->path.substr(0, file->path.rfind('/') + 1), included);
    }
  }
}

}  // namespace

std::string generate_source(const Recipe& recipe, const Variant& requested, Platform platform) {
  const Variant variant = requested.on(platform);
  const bool cuda = platform == Platform::cuda;
  Usage usage;
  const std::string definitions = functions(recipe, platform, usage);

  std::string source =
      fmt::format("// {}: {}\n#include \"{}\"\n", recipe.name, to_string(variant, operand_count(recipe)),
                  cuda ? "cuda/platform.cuh" : "cpu/platform.h");
  if (!cuda && (usage.needs_libm || !recipe.snippet.empty())) {
    source += "#include \"cpu/libm.h\"\n";
    for (const std::string& line : usage.libm_calls) source += line + "\n";
  }
  // A row kernel has results only after a prologue, and must give the same bits without one.
  if (cuda && (!recipe.results.empty() || recipe.family == "rows"))
    source.append(no_contraction_line).push_back('\n');
  source += "#include \"scalar.h\"\n";
  if (definitions.find(" random_word(") != std::string::npos) source += "#include \"random.h\"\n";
  if (!recipe.effects.empty())
    source += cuda ? "#include \"cuda/effects.cuh\"\n" : "#include \"cpu/effects.h\"\n";
  source += "\n";
  source += operand_lists(recipe, variant, platform) + constants(recipe, variant, platform, usage) +
            "#include \"operands.h\"\n\n";
  if (!recipe.snippet.empty()) source += recipe.snippet + "\n\n";
  return source.append(definitions).append(template_text(recipe, variant.form, platform));
}

std::string expand_includes(std::string_view source) {
  std::string out;
  std::vector<const TemplateFile*> included;
  expand_into(out, source, "", included);
  return out;
}

int element_cost(const Recipe& recipe) {
  Usage usage;
  functions(recipe, Platform::cpu, usage);
  return std::max(usage.cost, 1);
}

}  // namespace kiln::jit
