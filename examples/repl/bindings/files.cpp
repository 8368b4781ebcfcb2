#include <strings.h>

#include <algorithm>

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
  Value dict = dict_of(loaded);
  for (const auto& [name, error] : loaded.unreadable()) {
    dict.contents().names.push_back(name);
    dict.contents().items.emplace_back(std::make_shared<const UnreadableTensor>(error));
  }
  return dict;
}

void save_file(const Invocation& a) {
  const Value& object = a.value("obj");
  const auto is_container = [](const Value& item) { return item.is(Type::dict) || item.is(Type::object); };
  if (object.is(Type::object) ||
      (object.is(Type::dict) && std::any_of(object.items().begin(), object.items().end(), is_container))) {
    throw ValueError(
        "save: only a pickle could hold this, and kiln writes no pickles; save each state_dict() "
        "to a .safetensors file");
  }
  if (a.value("obj").is_tensor()) {
    if (a.has("metadata")) a.refuse("obj", "a dict of tensors when there is metadata");
    return save(a.tensor("obj"), a.text("f"));
  }
  const NamedTensors tensors = named_tensors_argument(a, "obj", "a tensor or a dict of tensors");
  SaveOptions options;
  if (a.has("metadata")) {
    for (const auto& [key, value] : dict_argument(a, "metadata", Type::string, "a dict of strings")) {
      options.metadata.emplace_back(key, value.text());
    }
  }
  save(tensors, a.text("f"), options);
}

const Family files{
    // No file that kiln reads has anything but weights, so either value of `weights_only` is honoured.
    {"load(f, map_location=None, *, weights_only=True)", function,
     [](const Invocation& a) { return load_file(a); }},
    {"save(obj, f, *, metadata=None)", function, [](const Invocation& a) { save_file(a); }},
};

}  // namespace
}  // namespace kiln::repl
