#include "jit/variant.h"

#include <algorithm>

namespace kiln::jit {
namespace {

constexpr std::string_view form_names[] = {"general", "scalar", "contiguous", "strided",
                                           "tiled",   "rows",   "columns"};
constexpr std::string_view access_letters = "sdut";

bool has_accesses(Form form) { return form != Form::general && form != Form::scalar; }

bool has_form(const Recipe& recipe, Form form) {
  if (form == Form::general) return true;
  const bool reduces = form == Form::rows || form == Form::columns;
  if (recipe.family == map_family) return !reduces;
  return recipe.family == reduce_family && (reduces || form == Form::scalar);
}

bool has_access(const Recipe& recipe, Form form, std::size_t operand, Access access) {
  if (access == Access::strided) return form != Form::contiguous;
  if (access != Access::transposed) return true;
  return form == Form::tiled && operand < recipe.inputs.size() && !recipe.inputs[operand].is_counter;
}

Variant all_dense(const Recipe& recipe, Form form) {
  Variant variant{.form = form, .narrow = form != Form::contiguous};
  for (int i = 0; i < operand_count(recipe); ++i) {
    const bool is_result = form == Form::rows && i >= static_cast<int>(recipe.inputs.size());
    variant.set_access(i, is_result ? Access::uniform : Access::dense);
  }
  return variant;
}

}  // namespace

std::string to_string(const Variant& variant, int operands) {
  std::string text(form_names[static_cast<int>(variant.form)]);
  if (!has_accesses(variant.form)) return text;
  text += ' ';
  for (int i = 0; i < operands; ++i) text += access_letters[static_cast<int>(variant.access(i))];
  if (variant.rank != 0) text += " rank" + std::to_string(variant.rank);
  if (variant.narrow) text += " narrow";
  return text;
}

std::optional<Variant> parse_variant(std::string_view text, const Recipe& recipe) {
  const std::string_view form_name = text.substr(0, text.find(' '));
  const auto* form = std::find(std::begin(form_names), std::end(form_names), form_name);
  if (form == std::end(form_names)) return std::nullopt;
  Variant variant{.form = static_cast<Form>(form - form_names)};
  if (!has_form(recipe, variant.form)) return std::nullopt;

  if (has_accesses(variant.form)) {
    for (int i = 0; i < operand_count(recipe); ++i) {
      const std::size_t position = form_name.size() + 1 + i;
      const std::size_t letter =
          position < text.size() ? access_letters.find(text[position]) : std::string_view::npos;
      if (letter == std::string_view::npos) return std::nullopt;
      if (!has_access(recipe, variant.form, i, static_cast<Access>(letter))) return std::nullopt;
      variant.set_access(i, static_cast<Access>(letter));
    }
    variant.narrow = variant.form != Form::contiguous && text.ends_with(" narrow");
    for (int rank = 1; rank <= max_fixed_rank && variant.form == Form::strided; ++rank) {
      if (text.find(" rank" + std::to_string(rank)) != std::string_view::npos) variant.rank = rank;
    }
  }
  if (to_string(variant, operand_count(recipe)) != text) return std::nullopt;
  return variant;
}

std::vector<Variant> standard_variants(const Recipe& recipe) {
  const Variant scalar{.form = Form::scalar};
  if (recipe.family == map_family) return {scalar, all_dense(recipe, Form::contiguous), Variant{}};
  if (recipe.family == reduce_family) return {scalar, all_dense(recipe, Form::rows), Variant{}};
  return {Variant{}};
}

int pack_width(const Recipe& recipe, const Variant& variant) {
  int widest = 0;
  int operand = 0;
  for (const Input& input : recipe.inputs) {
    if (variant.access(operand++) == Access::dense && !input.is_counter)
      widest = std::max(widest, size_of(input.type));
  }
  // A reduction writes its few results one at a time.
  for (const Type type : recipe.outputs) {
    if (variant.access(operand++) == Access::dense && !recipe.reduction)
      widest = std::max(widest, size_of(type));
  }
  return widest == 0 ? 1 : 16 / widest;
}

}  // namespace kiln::jit
