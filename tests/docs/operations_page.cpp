// Prints docs/operations.md from the table of operations. Given that file's path, checks that it is up to
// date.

#include <kiln/table.h>

#include <algorithm>
#include <fstream>
#include <iostream>
#include <map>
#include <set>
#include <sstream>

namespace {

using namespace kiln::table;

constexpr std::string_view introduction = R"(# All operations

Use this page to find out whether kiln has an operation, and which of PyTorch's arguments it takes. Each one runs on the CPU
and on a GPU, and has PyTorch's gradient. [The API](api.md) gives the C++ spelling. The
[REPL](repl.md) takes the signatures below, and so does `kiln::table::call`:

```cpp
kiln::Tensor sums = kiln::table::call("sum", {{"input", kiln::ones({2, 3})}, {"dim", 1}}).tensor();
```

The second column says where Python has the operation: in `torch`, as a `Tensor`'s method, or in `F`. "In place" means that
there is also a form whose name ends in an underscore. An [exported model](models.md) may call all of these, and also the
operators of ATen that follow each table.

This page is generated from the library's table. To renew it, run `build/tests/docs/operations-page > docs/operations.md`.
)";

constexpr unsigned python_forms = function | method | functional;

std::string places_of(unsigned forms) {
  constexpr std::pair<unsigned, std::string_view> places[] = {
      {function, "`torch`"}, {method, "`Tensor`"}, {functional, "`F`"}, {in_place, "in place"}};
  std::string text;
  for (const auto& [form, place] : places) {
    if ((forms & form) != 0) text.append(text.empty() ? "" : ", ").append(place);
  }
  return text;
}

void print_family(std::ostream& out, const Family& family) {
  // An operation's signatures share a row, in the table's order.
  std::map<std::string_view, std::pair<std::string, unsigned>> rows;
  std::set<std::string_view> aten_names;
  for (const Entry& entry : family.entries) {
    if ((entry.forms & python_forms) == 0) {
      aten_names.insert(entry.name());
      continue;
    }
    auto& [signatures, forms] = rows[entry.name()];
    const bool only_adds_inplace = entry.signature.ends_with("(input, inplace=False)") && !signatures.empty();
    if (!only_adds_inplace)
      signatures.append(signatures.empty() ? "`" : "<br>`").append(entry.signature).append("`");
    forms |= entry.forms;
  }
  out << "\n## " << static_cast<char>(family.name[0] - 'a' + 'A') << family.name.substr(1) << '\n';
  if (!rows.empty()) out << "\n| signature | where |\n|---|---|\n";
  for (const auto& [name, row] : rows) {
    out << "| " << row.first << " | " << places_of(row.second) << " |\n";
    aten_names.erase(name);
  }
  for (const std::string_view name : aten_names)
    out << (name == *aten_names.begin() ? "\nFor models: `" : ", `") << name << '`';
  if (!aten_names.empty()) out << ".\n";
}

}  // namespace

int main(int argc, char** argv) {
  std::ostringstream page;
  page << introduction;
  for (const Family& family : families()) print_family(page, family);
  if (argc == 1) {
    std::cout << page.str();
    return 0;
  }
  std::ostringstream stored;
  stored << std::ifstream(argv[1]).rdbuf();
  if (stored.str() == page.str()) return 0;
  std::cerr << "the page is out of date; run: " << argv[0] << " > docs/operations.md\n";
  return 1;
}
