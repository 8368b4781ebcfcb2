#include "completion.h"

#include <algorithm>

#include "commands.h"
#include "library.h"
#include "text.h"

namespace kiln::repl {

Completion complete(Interpreter& interpreter, std::string_view line) {
  std::size_t word = line.size();
  while (word > 0 && is_name_character(line[word - 1])) --word;
  std::size_t path = word;
  while (path > 0 && (is_name_character(line[path - 1]) || line[path - 1] == '.')) --path;

  std::vector<std::string> names;
  if (word > 0 && line[word - 1] == ':' && line.find_first_not_of(" \t") == word - 1) {
    --word;
    names = command_names();
  } else if (path == word) {
    names = builtin_names();
    names.insert(names.end(), interpreter.variables().names.begin(), interpreter.variables().names.end());
  } else if (path + 1 == word) {
    // After a call or an index, which is not run just to learn its type: most give a tensor.
    names = tensor_attribute_names();
  } else {
    try {
      names = attribute_names(interpreter.evaluate(parse(line.substr(path, word - 1 - path)).at(0), {}));
    } catch (const std::exception&) {
      // What has no value has no attributes to offer.
    }
  }
  const std::string_view typed = line.substr(word);
  std::erase_if(names, [&](const std::string& name) { return !name.starts_with(typed); });
  std::sort(names.begin(), names.end());
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return {typed.size(), names};
}

}  // namespace kiln::repl
