#include "model/schema.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "io/input.h"
#include "kiln/error.h"
#include "model/expression.h"

namespace kiln::model {
namespace {

[[noreturn]] void refuse_type(std::string_view expected, const Json& got) {
  throw Damage(fmt::format("expected {}, got JSON's {}", expected, got.type_name()));
}

/// A tree takes up to 50 times the memory of its text, and the parser has no limits of its own.
void check_json_limits(std::string_view text) {
  std::int64_t values = 0;
  std::int64_t depth = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      while (++i < text.size() && text[i] != '"') i += text[i] == '\\' ? 1 : 0;
    } else if (c == '[' || c == '{' || c == ',') {
      if (++values > 4'000'000) throw Damage("the JSON has more than the limit of 4 million values");
      if (c != ',' && ++depth > 200) throw Damage("the JSON is nested deeper than the limit of 200 levels");
    } else if (c == ']' || c == '}') {
      --depth;
    }
  }
}

const Json& one_field(const Json& json) {
  if (!json.is_object() || json.size() != 1) refuse_type("an object with one field", json);
  return json;
}

std::vector<SymbolicSize> symbolic_sizes_of(const Json& list) {
  if (items_of(list).size() > max_rank)
    throw Damage(
        fmt::format("a tensor has {} dimensions, and kiln's have at most {}", list.size(), max_rank));
  std::vector<SymbolicSize> sizes;
  for (const Json& item : list) sizes.push_back(symbolic_size_of(item));
  return sizes;
}

}  // namespace

Json parse_json(std::string_view text) {
  check_json_limits(text);
  try {
    return Json::parse(text);
  } catch (const Json::parse_error& error) {
    throw Damage(fmt::format("damaged: the JSON breaks off or goes wrong at byte {}", error.byte));
  } catch (const Json::exception&) {
    throw Damage("damaged: the JSON has a number that is out of range");
  }
}

const Json* optional_field(const Json& object, std::string_view name) {
  if (!object.is_object()) refuse_type(fmt::format("an object with the field {}", io::excerpt(name)), object);
  const auto found = object.find(name);
  return found == object.end() || found->is_null() ? nullptr : &*found;
}

const Json& field(const Json& object, std::string_view name) {
  const Json* found = optional_field(object, name);
  if (found == nullptr) throw Damage(fmt::format("the field {} is missing", io::excerpt(name)));
  return *found;
}

const std::vector<Json>& items_of(const Json& list) {
  if (!list.is_array()) refuse_type("a list", list);
  return list.get_ref<const Json::array_t&>();
}

const std::string& text_of(const Json& json) {
  if (!json.is_string()) refuse_type("a string", json);
  return json.get_ref<const std::string&>();
}

std::int64_t integer_of(const Json& json) {
  if (!json.is_number_integer() || (json.is_number_unsigned() && json.get<std::int64_t>() < 0))
    refuse_type("a 64-bit integer", json);
  return json.get<std::int64_t>();
}

double real_of(const Json& json) {
  using Limits = std::numeric_limits<double>;
  if (json.is_number()) return json.get<double>();
  if (json == "Infinity") return Limits::infinity();
  if (json == "-Infinity") return -Limits::infinity();
  if (json != "NaN") refuse_type("a number", json);
  return Limits::quiet_NaN();
}

bool flag_of(const Json& json) {
  if (!json.is_boolean()) refuse_type("true or false", json);
  return json.get<bool>();
}

Union::Union(const Json& json) : tag(one_field(json).begin().key()), value(json.front()) {}

std::optional<DType> dtype_from_code(std::int64_t code) {
  constexpr std::pair<int, DType> codes[] = {{1, uint8},  {2, int8},     {3, int16},   {4, int32},
                                             {5, int64},  {6, float16},  {7, float32}, {8, float64},
                                             {12, bool_}, {13, bfloat16}};
  for (const auto& [known, dtype] : codes) {
    if (known == code) return dtype;
  }
  return {};
}

std::string dtype_name_from_code(std::int64_t code) {
  if (code >= 9 && code <= 11) return "complex" + std::to_string(32 << (code - 9));
  if (code >= 29 && code <= 33) return "float8";
  if (code == 28 || code == 34 || code == 35)
    return code == 28 ? "uint16" : (code == 34 ? "uint32" : "uint64");
  return "number " + std::to_string(code);
}

SymbolicSize symbolic_size_of(const Json& json) {
  const Union size(json);
  if (size.tag == "as_int") return {"", integer_of(size.value)};
  SymbolicSize result{text_of(field(size.value, "expr_str")), {}};
  if (const Json* hint = optional_field(size.value, "hint")) result.hint = integer_of(Union(*hint).value);
  if (result.formula.empty()) throw Damage("a size has an empty formula");
  return result;
}

TensorMeta tensor_meta_of(const Json& json) {
  TensorMeta meta{symbolic_sizes_of(field(json, "sizes")), symbolic_sizes_of(field(json, "strides")),
                  symbolic_size_of(field(json, "storage_offset"))};
  if (meta.sizes.size() != meta.strides.size())
    throw Damage(fmt::format("a tensor has {} sizes but {} strides", meta.sizes.size(), meta.strides.size()));
  const auto is_negative = [](const SymbolicSize& size) { return size.hint.value_or(0) < 0; };
  if (std::any_of(meta.sizes.begin(), meta.sizes.end(), is_negative) ||
      std::any_of(meta.strides.begin(), meta.strides.end(), is_negative) || is_negative(meta.offset)) {
    throw Damage("a tensor has a negative size, stride or offset");
  }
  return meta;
}

std::optional<Dims> hints_of(const std::vector<SymbolicSize>& sizes) {
  Dims hints;
  for (const SymbolicSize& size : sizes) {
    if (!size.hint) return {};
    hints.push_back(*size.hint);
  }
  return hints;
}

bool is_fixed(const std::vector<SymbolicSize>& sizes) {
  return std::all_of(sizes.begin(), sizes.end(),
                     [](const SymbolicSize& size) { return size.formula.empty(); });
}

TensorSpec spec_of(std::string name, DType dtype, const std::vector<SymbolicSize>& sizes) {
  TensorSpec spec{std::move(name), dtype};
  for (const SymbolicSize& size : sizes) {
    spec.sizes.push_back(size.formula.empty() ? *size.hint : -1);
    try {
      spec.size_names.push_back(size.formula.empty() ? std::to_string(*size.hint)
                                                     : to_string(parse_expression(size.formula)));
    } catch (const Error&) {
      spec.size_names.emplace_back("?");  // Only an input's sizes are ever computed from their formulas.
    }
  }
  return spec;
}

}  // namespace kiln::model
