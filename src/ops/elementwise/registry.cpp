#include "kiln/registry.h"

#include <algorithm>
#include <unordered_map>

#include "kiln/elementwise.h"
#include "ops/elementwise/elementwise.h"

namespace kiln {
namespace {

struct Listed {
  const ops::Elementwise* op;
  ops::Listing::Function function;
  ops::Listing::Function in_place;
};

std::vector<Listed>& listed() {
  static auto* all = new std::vector<Listed>;
  return *all;
}

/// Those that `call` offers. A model comes this way for each such node.
std::unordered_map<std::string_view, Listed>& callable() {
  static auto* by_name = new std::unordered_map<std::string_view, Listed>;
  return *by_name;
}

void enlist(const Listed& entry) {
  listed().push_back(entry);
  if (entry.function != nullptr) callable().emplace(entry.op->name, entry);
  const launch::Registration registration{&entry.op->forward, &entry.op->backward};
}

std::vector<std::string_view> parameters_of(const ops::Elementwise& op) {
  std::string_view rest = op.parameters;
  if (rest.empty()) rest = op.arity() == 1 ? "input" : "input other";
  std::vector<std::string_view> names;
  while (!rest.empty()) {
    names.push_back(rest.substr(0, rest.find(' ')));
    rest.remove_prefix(std::min(rest.size(), names.back().size() + 1));
  }
  return names;
}

}  // namespace

ops::Listing::Listing(std::initializer_list<const Elementwise*> operations) {
  for (const Elementwise* op : operations) enlist({op, nullptr, nullptr});
}

ops::Listing::Listing(const Elementwise& op, Function function, Function in_place) {
  enlist({&op, function, in_place});
}

const ops::Elementwise* ops::find_elementwise(std::string_view full_name) {
  for (const Listed& entry : listed()) {
    if (entry.op->shortcut.empty() && launch::full_name(entry.op->forward) == full_name) return entry.op;
  }
  return nullptr;
}

const std::vector<OperationInfo>& elementwise_operations() {
  static const auto* const operations = [] {
    auto* infos = new std::vector<OperationInfo>;
    for (const Listed& entry : listed()) {
      if (entry.function != nullptr)
        infos->push_back({entry.op->name, parameters_of(*entry.op), entry.in_place != nullptr});
    }
    std::sort(infos->begin(), infos->end(), [](const auto& a, const auto& b) { return a.name < b.name; });
    return infos;
  }();
  return *operations;
}

Tensor call(std::string_view name, List<Operand> operands) {
  const bool in_place = name.ends_with('_');
  const std::string_view stem = name.substr(0, name.size() - (in_place ? 1 : 0));
  const auto found = callable().find(stem);
  if (found == callable().end() || (in_place && found->second.in_place == nullptr))
    fail("call", "there is no elementwise operation named '{}'", name);
  const Listed& entry = found->second;
  if (static_cast<int>(operands.size()) != entry.op->arity())
    fail(name, "expected {} operands, got {}", entry.op->arity(), operands.size());
  return (in_place ? entry.in_place : entry.function)(operands);
}

DType result_type(const Operand& a, const Operand& b) {
  Promoter promoter;
  promoter.add(ops::type_of("result_type", a));
  promoter.add(ops::type_of("result_type", b));
  return promoter.result();
}

}  // namespace kiln
