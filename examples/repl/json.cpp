#include "json.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "dicts.h"
#include "errors.h"

namespace kiln::repl {
namespace {

// A tensor can have millions of elements, so this writes text directly instead of building a document.
template <class Items, class Write>
std::string json_array(const Items& items, Write write) {
  std::string text = "[";
  for (const auto& item : items) text.append(text.size() > 1 ? ", " : "").append(write(item));
  return text + "]";
}

std::string json_float(double number) {
  if (std::isnan(number)) return R"("nan")";
  if (std::isinf(number)) return number > 0 ? R"("inf")" : R"("-inf")";
  return to_string(Scalar(number));
}

std::string json_integer(std::int64_t number) { return std::to_string(number); }
std::string json_bool(std::int64_t truth) { return truth != 0 ? "true" : "false"; }

std::string json_tensor(const Tensor& tensor) {
  const std::string data =
      tensor.is_floating_point()
          ? json_array(tensor.to_vector<double>(), json_float)
          : json_array(tensor.to_vector<std::int64_t>(), tensor.dtype() == bool_ ? json_bool : json_integer);
  return R"({"dtype": ")" + std::string(to_string(tensor.dtype())) + R"(", "shape": )" +
         json_array(tensor.shape(), json_integer) + R"(, "data": )" + data + "}";
}

std::string json_object(const Contents& dict) {
  std::string text = "{";
  for (std::size_t i = 0; i < dict.names.size(); ++i) {
    text.append(i > 0 ? ", " : "")
        .append(json_string(str(key_at(dict, i))))
        .append(": ")
        .append(to_json(dict.items[i]));
  }
  return text + "}";
}

}  // namespace

std::string to_json(const Value& value) {
  const RecursionGuard guard;
  if (value.is_none()) return "null";
  if (value.is(Type::boolean)) return json_bool(value.integer() != 0);
  if (value.is(Type::integer)) return repr(value);
  if (value.is(Type::real)) return json_float(value.real());
  if (value.is_tensor()) return json_tensor(value.tensor());
  if (value.is_sequence()) return json_array(value.items(), to_json);
  if (value.is(Type::dict)) return json_object(value.contents());
  return json_string(str(value));
}

std::string json_string(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace kiln::repl
