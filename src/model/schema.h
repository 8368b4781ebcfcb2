#pragma once

// The small types of `torch/_export/serde/schema.py`, read from JSON that may be anything.

#include <nlohmann/json.hpp>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "kiln/model.h"

namespace kiln::model {

using Json = nlohmann::json;

/// The file is not what the schema says. Whoever knows the file's name turns it into an Error.
class Damage : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Refuses more than 4 million values or 200 levels, before it builds anything.
Json parse_json(std::string_view text);

// Each of these throws `Damage` for a value of another type.

const Json& field(const Json& object, std::string_view name);
/// Null if it is absent or JSON's null.
const Json* optional_field(const Json& object, std::string_view name);
const std::vector<Json>& items_of(const Json& list);
const std::string& text_of(const Json& json);
std::int64_t integer_of(const Json& json);
/// Also from "Infinity", "-Infinity" and "NaN".
double real_of(const Json& json);
bool flag_of(const Json& json);

/// One of the schema's unions, which is an object with one field.
struct Union {
  explicit Union(const Json& json);

  const std::string& tag;
  const Json& value;
};

/// Nothing for a dtype that kiln lacks.
std::optional<DType> dtype_from_code(std::int64_t code);
std::string dtype_name_from_code(std::int64_t code);

/// A size or a stride: fixed, or a formula with the value that it had at export.
struct SymbolicSize {
  /// SymPy's text; empty if it is fixed.
  std::string formula;
  /// Absent if it depends on data.
  std::optional<std::int64_t> hint;
};

SymbolicSize symbolic_size_of(const Json& json);

/// What the file records of a tensor.
struct TensorMeta {
  std::vector<SymbolicSize> sizes;
  std::vector<SymbolicSize> strides;
  SymbolicSize offset;
};

TensorMeta tensor_meta_of(const Json& json);

/// The sizes or strides at export; nothing if one depends on data.
std::optional<Dims> hints_of(const std::vector<SymbolicSize>& sizes);
bool is_fixed(const std::vector<SymbolicSize>& sizes);

TensorSpec spec_of(std::string name, DType dtype, const std::vector<SymbolicSize>& sizes);

}  // namespace kiln::model
