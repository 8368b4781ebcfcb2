// A joined kernel's text, which manifests store, has a line for its version, one for each part, and one for
// its results:
//
//     1
//     0 1||mul(float32, float32) -> float32
//     3 2||add(float32, float32) -> float32
//     4
//
// Values are numbered from the kernel's arguments on through the parts' results. A part has its arguments,
// its shortcut, and its line of a manifest.

#include "launch/steps/joined.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <mutex>

#include "jit/fork_safe_mutex.h"
#include "jit/settings.h"
#include "launch/interned.h"
#include "launch/steps/composition.h"
#include "launch/steps/traits.h"
#include "launch/warm/catalogue.h"

namespace kiln::launch {
namespace {

constexpr std::string_view joined_kind = "schedule.loop";
constexpr std::string_view joined_version = "1";

std::vector<int> read_values(std::string_view text) {
  std::vector<int> values;
  for (const std::string& word : jit::split(text, ' ')) {
    int& value = values.emplace_back(-1);
    const char* end = word.data() + word.size();
    if (std::from_chars(word.data(), end, value).ptr != end || value < 0)
      fail(joined_kind, "expected the number of a value");
  }
  return values;
}

const Definition& definition_named(const ManifestEntry& entry, std::string_view shortcut) {
  if (entry.name.starts_with("schedule.")) fail(joined_kind, "a part cannot be joined itself");
  if (!entry.text.empty()) return read_definition(entry.name, entry.text);
  for (const Definition* definition : find_definitions(entry.name)) {
    if (definition->shortcut == shortcut) return *definition;
  }
  fail(joined_kind, "this kiln has no operation named '{}'", entry.name);
}

class Joined {
 public:
  explicit Joined(std::string_view text) : text_(text), digest_(digest_of(text)) {
    const std::vector<std::string> lines = jit::split(text, '\n');
    if (lines.size() < 3 || lines.size() > max_parts + 2 || lines[0] != joined_version)
      fail(joined_kind, "expected version {} and 1 to {} parts", joined_version, max_parts);
    for (const std::string& line : std::span(lines).subspan(1, lines.size() - 2)) add_part(line);
    composition_.results = read_values(lines.back());
    definition = {
        .name = name_, .part = digest_, .build = build, .data = this, .kind = joined_kind, .text = text_};
  }

  Definition definition{};

 private:
  static void build(RecipeBuilder& builder, const void* data) {
    compose(builder, static_cast<const Joined*>(data)->composition_);
  }

  void add_part(std::string_view line) {
    const std::size_t first = line.find('|');
    const std::size_t second = first == std::string_view::npos ? first : line.find('|', first + 1);
    if (second == std::string_view::npos) fail(joined_kind, "expected a part");
    const ManifestEntry entry = parse_manifest_entry(line.substr(second + 1));
    const Definition& part = definition_named(entry, line.substr(first + 1, second - first - 1));
    const Traits& traits = traits_of(part, entry.signature);
    if (!traits.is_joinable) fail(joined_kind, "{} cannot be joined", entry.name);
    // An error in the data is reported under the kernel's name.
    if (traits.may_fault) name_ = part.name;
    composition_.parts.push_back({&part, entry.signature, read_values(line.substr(0, first))});
  }

  std::string text_;
  std::string digest_;
  std::string_view name_ = "joined";
  Composition composition_;
};

const Definition& read_joined(std::string_view text) { return interned<Joined>(text).definition; }

const ReaderRegistration joined_reader{joined_kind, read_joined};

Composition composition_of(const Loop& loop) {
  std::vector<int> first_results;
  int count = static_cast<int>(loop.arguments.size());
  const auto values = [&](const std::vector<Source>& sources) {
    std::vector<int> numbers;
    numbers.reserve(sources.size());
    for (const Source& source : sources)
      numbers.push_back(source.index + (source.part == Source::no_part ? 0 : first_results[source.part]));
    return numbers;
  };
  Composition composition;
  for (const Part& part : loop.parts) {
    composition.parts.push_back({part.definition, part.signature, values(part.arguments)});
    first_results.push_back(count);
    count += part.signature.size() - static_cast<int>(part.arguments.size());
  }
  composition.results = values(loop.results);
  return composition;
}

std::string text_of(const Composition& composition) {
  std::string text = fmt::format("{}\n", joined_version);
  for (const Composition::Part& part : composition.parts) {
    text += fmt::format("{}|{}|{}\n", fmt::join(part.arguments, " "), part.definition->shortcut,
                        to_string(manifest_entry(*part.definition, part.signature)));
  }
  return text + fmt::format("{}", fmt::join(composition.results, " "));
}

/// Quicker to make than the text, since a model is scheduled again for each new size.
std::vector<std::uint64_t> key_of(const Composition& composition) {
  std::vector<std::uint64_t> key{composition.parts.size()};
  for (const Composition::Part& part : composition.parts) {
    key.push_back(reinterpret_cast<std::uintptr_t>(part.definition));
    key.resize(key.size() + sizeof(Signature) / 8);
    __builtin_memcpy(&key[key.size() - sizeof(Signature) / 8], &part.signature, sizeof(Signature));
    key.insert(key.end(), part.arguments.begin(), part.arguments.end());
  }
  key.insert(key.end(), composition.results.begin(), composition.results.end());
  return key;
}

static_assert(sizeof(Signature) % 8 == 0);

}  // namespace

void name_kernel(Loop& loop) {
  if (!loop.is_joined) return;
  loop.signature = {};
  for (const Place& place : loop.arguments) loop.signature.add(place.role, place.dtype);
  for (const Place& place : loop.outputs) loop.signature.add(place.role, place.dtype);

  static auto* const known = new std::map<std::vector<std::uint64_t>, const Definition*>;
  const Composition composition = composition_of(loop);
  const std::lock_guard lock(jit::fork_safe_mutex<Composition>());
  const Definition*& definition = (*known)[key_of(composition)];
  if (definition == nullptr) definition = &read_joined(text_of(composition));
  loop.definition = definition;
}

std::string names_of_parts(const Loop& loop) {
  std::string names;
  for (const Part& part : loop.parts) names += (names.empty() ? "" : " + ") + full_name(*part.definition);
  return names;
}

}  // namespace kiln::launch
