#pragma once

#include <fmt/core.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>

namespace kiln::generate {

using Json = nlohmann::json;

/// Hands the file's content to `use`, and gives any error the file's name.
template <class Use>
void read_json(const std::string& path, const Use& use) {
  std::ifstream file(path);
  if (!file) throw std::runtime_error("cannot open " + path);
  try {
    use(Json::parse(file));
  } catch (const std::exception& error) {
    throw std::runtime_error(fmt::format("{}: {}", path, error.what()));
  }
}

/// Null if it is left out.
inline const Json& member(const Json& object, const char* key) {
  static const Json null;
  return object.contains(key) ? object[key] : null;
}

[[noreturn]] inline void refuse(std::string_view what, const Json& value) {
  throw std::runtime_error(fmt::format("the {} {} is not supported", what,
                                       value.is_structured() ? value.type_name() : value.dump()));
}

/// Visits the steps of a part that may be absent, or a Sequence whose list is called `list`.
template <class Visit>
void for_each_step(const Json& part, const char* list, const Visit& visit, int depth = 0) {
  if (part.is_null()) return;
  if (part.at("type") != "Sequence") return visit(part.at("type").get<std::string>(), part);
  if (depth > 16) throw std::runtime_error(fmt::format("the {} are nested too deeply", list));
  for (const Json& step : part.at(list)) for_each_step(step, list, visit, depth + 1);
}

}  // namespace kiln::generate
