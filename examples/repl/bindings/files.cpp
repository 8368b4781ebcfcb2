#include <strings.h>

#include "binding.h"
#include "kiln/error.h"
#include "kiln/io.h"

namespace kiln::repl {
namespace {

/// Stands in a dict for an array that kiln cannot hold.
class UnreadableTensor : public Object {
 public:
  explicit UnreadableTensor(std::string error) : error_(std::move(error)) {}
  std::string type_name() const override { return "unreadable tensor"; }
  void check_usable() const override { throw Error(error_); }

 private:
  std::string error_;
};

Value load_file(const Invocation& a) {
  const std::string& path = a.text("f");
  const LoadOptions options{.device = a.optional_device("map_location")};
  if (path.size() >= 4 && strcasecmp(&path[path.size() - 4], ".npy") == 0) return load(path, options);
  const NamedTensors loaded = load_tensors(path, options);
  std::vector<std::string> names;
  std::vector<Value> tensors;
  for (const auto& [name, tensor] : loaded) {
    names.push_back(name);
    tensors.emplace_back(tensor);
  }
  for (const auto& [name, error] : loaded.unreadable()) {
    names.push_back(name);
    tensors.emplace_back(std::make_shared<const UnreadableTensor>(error));
  }
  return Value::dict(std::move(names), std::move(tensors));
}

/// The items of the dict argument `parameter`, whose values must all be of one type.
std::vector<std::pair<std::string, Value>> items_of(const Invocation& a, std::string_view parameter,
                                                    Type type, std::string_view expected) {
  const Value& dict = a.value(parameter);
  if (!dict.is(Type::dict)) a.refuse(parameter, expected);
  std::vector<std::pair<std::string, Value>> items;
  for (const Value& item : dict.items()) {
    if (!item.is(type)) a.refuse(parameter, expected);
    items.emplace_back(dict.contents().names[items.size()], item);
  }
  return items;
}

void save_file(const Invocation& a) {
  if (a.value("obj").is_tensor()) {
    if (a.has("metadata")) a.refuse("obj", "a dict of tensors when there is metadata");
    return save(a.tensor("obj"), a.text("f"));
  }
  NamedTensors tensors;
  for (const auto& [name, value] : items_of(a, "obj", Type::tensor, "a tensor or a dict of tensors")) {
    tensors.insert_or_assign(name, value.tensor());
  }
  SaveOptions options;
  if (a.has("metadata")) {
    for (const auto& [key, value] : items_of(a, "metadata", Type::string, "a dict of strings")) {
      options.metadata.emplace_back(key, value.text());
    }
  }
  save(tensors, a.text("f"), options);
}

const Family files{
    {"load(f, map_location=None)", function, [](const Invocation& a) { return load_file(a); }},
    {"save(obj, f, *, metadata=None)", function, [](const Invocation& a) { save_file(a); }},
};

}  // namespace
}  // namespace kiln::repl
