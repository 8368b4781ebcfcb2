#include "launch/warm/catalogue.h"

#include <fmt/args.h>
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "core/promotion.h"
#include "jit/source.h"
#include "kiln/error.h"

namespace kiln::launch {
namespace {

std::string identity_of(const Definition& definition, const Signature& signature) {
  return fmt::format("{} [{}]", to_string(manifest_entry(definition, signature)), definition.shortcut);
}

std::vector<const Definition*> definitions_of(const ManifestEntry& entry) {
  if (!entry.text.empty()) return {&read_definition(entry.name, entry.text)};
  std::vector<const Definition*> definitions = find_definitions(entry.name);
  if (definitions.empty()) throw Error(fmt::format("this kiln has no operation named '{}'", entry.name));
  return definitions;
}

/// Calls `visit` with the line's entry, and names the line in any error.
template <class Visit>
void visit_line(const std::string& line, const Visit& visit) {
  try {
    visit(parse_manifest_entry(line));
  } catch (const std::exception& error) {
    throw Error(
        fmt::format("cannot make a kernel for the manifest's line `{}`: {}; remove the line, or record again",
                    line.substr(0, 200), error.what()));
  }
}

std::string_view word_for(jit::Platform platform) { return platform == jit::Platform::cuda ? "cuda" : "cpu"; }

/// Without the other platform's lines, and with this one's as plain ones.
Manifest lines_for(const Manifest& manifest, jit::Platform platform) {
  Manifest own;
  for (const std::string& line : manifest.lines()) {
    ManifestEntry entry = parse_manifest_entry(line);
    const std::string word = entry.variant.substr(0, entry.variant.find(' '));
    if (word == word_for(platform)) {
      entry.variant.erase(0, word.size() + 1);
    } else if (word == word_for(jit::Platform::cpu) || word == word_for(jit::Platform::cuda)) {
      continue;
    }
    own.add(entry);
  }
  return own;
}

std::map<std::string_view, CompanionFinder>& companion_finders() {
  static auto* const finders = new std::map<std::string_view, CompanionFinder>;
  return *finders;
}

/// Those that the entry's definitions list, or that its kind finds.
Manifest own_companions(const ManifestEntry& entry) {
  const Signature& signature = entry.signature;
  fmt::dynamic_format_arg_store<fmt::format_context> dtypes;
  for (int slot = 0; slot < signature.size(); ++slot) dtypes.push_back(to_string(signature.dtype(slot)));
  const std::string compute(to_string(compute_dtype(signature.promoted())));
  dtypes.push_back(fmt::arg("compute", compute));
  Manifest companions;
  for (const Definition* definition : definitions_of(entry))
    companions.add_text(fmt::vformat(definition->companions, dtypes), "its companions");
  if (const auto found = companion_finders().find(entry.name); found != companion_finders().end()) {
    for (const ManifestEntry& companion : found->second(entry)) companions.add(companion);
  }
  return companions;
}

void add_with_own_companions(Manifest& manifest, const ManifestEntry& entry) {
  if (!manifest.add(entry)) return;
  const Manifest companions = own_companions(entry);
  for (const std::string& line : companions.lines())
    add_with_own_companions(manifest, parse_manifest_entry(line));
}

/// Whether a reshape must copy, or a gradient be summed, added or zeroed, depends on the shapes, so a run
/// that was recorded at one may not have needed these.
void add_common_companions(Manifest& manifest, DType dtype) {
  const auto add = [&](std::string_view pattern) {
    const std::string line =
        fmt::format(fmt::runtime(pattern), to_string(dtype), to_string(compute_dtype(dtype)));
    manifest.add(parse_manifest_entry(line));
  };
  add("copy({0}) -> {0}");
  add("fill(number {1}) -> {0}");
  add(is_floating_point(dtype) ? "sum({0}) -> {0}" : "sum({0}) -> int64");
  if (is_floating_point(dtype)) add("add({0}, {0}) -> {0}");
}

Manifest with_companions(const Manifest& manifest) {
  Manifest listed;
  for (const std::string& line : manifest.lines())
    visit_line(line, [&](const ManifestEntry& entry) { add_with_own_companions(listed, entry); });
  Manifest whole = listed;
  for (const std::string& line : listed.lines()) {
    const Signature signature = parse_manifest_entry(line).signature;
    for (int slot = 0; slot < signature.size(); ++slot) {
      const Role role = signature.role(slot);
      if (role != Role::number && role != Role::counter) add_common_companions(whole, signature.dtype(slot));
    }
  }
  return whole;
}

/// By identity and variant.
using Choices = std::map<std::pair<std::string, std::string>, KernelChoice>;

void add_variants(Choices& choices, const Definition& definition, const ManifestEntry& entry,
                  jit::Platform platform) {
  const jit::Recipe recipe = make_recipe(definition, entry.signature);
  // A schedule joins kernels for the layouts that it has met, and they are many and slow to compile.
  std::vector<jit::Variant> variants =
      definition.kind.starts_with("schedule.") ? std::vector{jit::Variant{}} : standard_variants(recipe);
  if (const std::optional<jit::Variant> seen = parse_variant(entry.variant, recipe))
    variants.push_back(*seen);
  for (const jit::Variant& any : variants) {
    const jit::Variant variant = any.on(platform);
    choices.insert({{identity_of(definition, entry.signature), to_string(variant, operand_count(recipe))},
                    {&definition, entry.signature, variant}});
  }
}

void add_entry(Choices& choices, const ManifestEntry& entry, jit::Platform platform) {
  for (const Definition* definition : definitions_of(entry)) {
    if (definition->only_on.value_or(platform) != platform) continue;
    try {
      add_variants(choices, *definition, entry, platform);
    } catch (const std::runtime_error&) {
      // No run can take a shortcut that does not suit the signature.
      if (definition->shortcut.empty()) throw;
    }
  }
}

}  // namespace

CompanionRegistration::CompanionRegistration(std::string_view kind, CompanionFinder finder) {
  companion_finders()[kind] = finder;
}

ManifestEntry manifest_entry(const Definition& definition, const Signature& signature) {
  const std::string name = definition.text.empty() ? full_name(definition) : std::string(definition.kind);
  return {name, std::string(definition.text), signature, ""};
}

ManifestEntry only_for(jit::Platform platform, ManifestEntry entry) {
  entry.variant = fmt::format("{}{}{}", word_for(platform), entry.variant.empty() ? "" : " ", entry.variant);
  return entry;
}

jit::KernelRequest request_for(const KernelChoice& choice, const jit::Recipe& recipe,
                               const jit::Target& target) {
  return {.operation = full_name(*choice.definition),
          .recipe = recipe.name,
          .variant = to_string(choice.variant, operand_count(recipe)),
          .target = target,
          .source =
              [&recipe, variant = choice.variant, platform = target.platform] {
                return jit::expand_includes(generate_source(recipe, variant, platform));
              },
          .identity = identity_of(*choice.definition, choice.signature)};
}

std::vector<KernelChoice> kernels_for(const Manifest& manifest, jit::Platform platform) {
  const Manifest whole = with_companions(lines_for(manifest, platform));
  Choices choices;
  for (const std::string& line : whole.lines())
    visit_line(line, [&](const ManifestEntry& entry) { add_entry(choices, entry, platform); });
  std::vector<KernelChoice> list;
  for (const auto& choice : choices) list.push_back(choice.second);
  return list;
}

}  // namespace kiln::launch
