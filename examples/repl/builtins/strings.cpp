// The methods of strings.

#include <algorithm>
#include <string>

#include "builtins/builtin.h"
#include "format.h"
#include "operators.h"
#include "text.h"

namespace kiln::repl {
namespace {

constexpr std::size_t nowhere = std::string::npos;

std::string join_texts(const Invocation& a) {
  std::string text;
  std::string_view separator;
  for (const Value& item : iterate(a.value("iterable"))) {
    if (!item.is(Type::string)) throw ValueError("join: the items must be strings, got " + summary(item));
    check_sequence_length(text.append(separator).append(item.text()).size());
    separator = a.text("self");
  }
  return text;
}

std::vector<Value> split_at_spaces(std::string_view text, std::int64_t splits) {
  std::vector<Value> words;
  bool is_in_word = false;
  for (const std::string_view character : characters(text)) {
    const bool is_in_rest = splits >= 0 && static_cast<std::int64_t>(words.size()) > splits;
    const bool was_in_word = is_in_word;
    is_in_word = is_in_rest || !is_space(character);
    if (is_in_word && !was_in_word) words.emplace_back(std::string());
    if (is_in_word) words.back().contents().text += character;
  }
  return words;
}

/// A negative count of splits is no limit. An empty separator lies before each character, and at the end.
std::vector<std::string_view> split_at(std::string_view text, std::string_view separator,
                                       std::int64_t splits) {
  std::vector<std::string_view> parts;
  std::size_t start = 0;
  for (std::size_t at = text.find(separator); at != nowhere && splits != 0; splits -= splits > 0) {
    parts.push_back(text.substr(start, at - start));
    start = at + separator.size();
    at = std::max(start, at + 1);
    while (at < text.size() && !starts_character(text[at])) ++at;
    at = text.find(separator, at);
  }
  parts.push_back(text.substr(start));
  return parts;
}

Value split_text(const Invocation& a) {
  if (!a.has("sep"))
    return Value::sequence(Type::list, split_at_spaces(a.text("self"), a.integer("maxsplit")));
  if (a.text("sep").empty()) a.refuse("sep", "None, or at least one character");
  std::vector<Value> parts;
  for (const std::string_view part : split_at(a.text("self"), a.text("sep"), a.integer("maxsplit")))
    parts.emplace_back(std::string(part));
  return Value::sequence(Type::list, std::move(parts));
}

std::string replace_text(const Invocation& a) {
  std::string text;
  std::string_view between;
  for (const std::string_view part : split_at(a.text("self"), a.text("old"), a.integer("count"))) {
    check_sequence_length(text.append(between).append(part).size());
    between = a.text("new");
  }
  return text;
}

std::string strip_text(const Invocation& a, bool at_start, bool at_end) {
  const std::optional<std::string_view> unwanted = a.optional_text("chars");
  const auto is_unwanted = [&](std::string_view c) {
    return unwanted ? unwanted->find(c) != nowhere : is_space(c);
  };
  const std::vector<std::string_view> all = characters(a.text("self"));
  auto first = all.begin();
  auto last = all.end();
  while (at_start && first != last && is_unwanted(*first)) ++first;
  while (at_end && first != last && is_unwanted(last[-1])) --last;
  return first == last ? std::string() : std::string(first->begin(), last[-1].end());
}

bool has_affix(const Invocation& a, std::string_view name) {
  const Value& given = a.value(name);
  for (const Value& affix : given.is(Type::tuple) ? given.items() : std::vector{given}) {
    if (!affix.is(Type::string)) a.refuse(name, "a string or a tuple of strings");
    if (name == "prefix" ? a.text("self").starts_with(affix.text()) : a.text("self").ends_with(affix.text()))
      return true;
  }
  return false;
}

std::int64_t find_text(const Invocation& a) {
  const std::string_view text = a.text("self");
  const std::size_t at = text.find(a.text("sub"));
  return at == nowhere ? -1 : static_cast<std::int64_t>(character_count(text.substr(0, at)));
}

/// Case and digits beyond ASCII would need Unicode's tables.
std::string ascii_text(const Invocation& a) {
  if (character_count(a.text("self")) != a.text("self").size()) a.refuse("self", "ASCII");
  return a.text("self");
}

std::string with_case(const Invocation& a, char (*convert)(char)) {
  std::string text = ascii_text(a);
  std::transform(text.begin(), text.end(), text.begin(), convert);
  return text;
}

std::string justified(const Invocation& a, char align) {
  if (character_count(a.text("fillchar")) != 1) a.refuse("fillchar", "one character");
  const std::size_t width = checked_width(std::max<std::int64_t>(a.integer("width"), 0));
  FormatSpec spec{.fill = a.text("fillchar"), .align = align, .width = width};
  // Unlike `^`, `center` puts an odd space first when the width is odd.
  const std::size_t count = character_count(a.text("self"));
  const bool leans_right = align == '^' && width > count && width % 2 == 1 && count % 2 == 0;
  return format_text((leans_right ? spec.fill : "") + a.text("self"), spec);
}

std::string zero_filled(const Invocation& a) {
  std::string text = a.text("self");
  const std::size_t width = checked_width(std::max<std::int64_t>(a.integer("width"), 0));
  return text.insert(is_one_of(text[0], "+-") ? 1 : 0, width - std::min(width, character_count(text)), '0');
}

const Family strings{
    {"str.format(self, *args=(), **kwargs)", builtin,
     [](const Invocation& a) {
       return format_fields(a.interpreter(), a.text("self"), a.value("args"), a.value("*kwargs"));
     }},
    {"str.join(self, iterable)", builtin, [](const Invocation& a) { return join_texts(a); }},
    {"str.split(self, sep=None, maxsplit=-1)", builtin, [](const Invocation& a) { return split_text(a); }},
    {"str.replace(self, old, new, count=-1)", builtin, [](const Invocation& a) { return replace_text(a); }},
    {"str.strip(self, chars=None)", builtin, [](const Invocation& a) { return strip_text(a, true, true); }},
    {"str.lstrip(self, chars=None)", builtin, [](const Invocation& a) { return strip_text(a, true, false); }},
    {"str.rstrip(self, chars=None)", builtin, [](const Invocation& a) { return strip_text(a, false, true); }},
    {"str.startswith(self, prefix)", builtin, [](const Invocation& a) { return has_affix(a, "prefix"); }},
    {"str.endswith(self, suffix)", builtin, [](const Invocation& a) { return has_affix(a, "suffix"); }},
    {"str.removeprefix(self, prefix)", builtin,
     [](const Invocation& a) {
       return a.text("self").substr(has_affix(a, "prefix") ? a.text("prefix").size() : 0);
     }},
    {"str.removesuffix(self, suffix)", builtin,
     [](const Invocation& a) {
       return a.text("self").substr(
           0, a.text("self").size() - (has_affix(a, "suffix") ? a.text("suffix").size() : 0));
     }},
    {"str.find(self, sub)", builtin, [](const Invocation& a) { return find_text(a); }},
    {"str.index(self, sub)", builtin,
     [](const Invocation& a) {
       if (find_text(a) < 0) a.refuse("sub", "a part of the string");
       return find_text(a);
     }},
    {"str.count(self, sub)", builtin,
     [](const Invocation& a) {
       return Value::from_int(split_at(a.text("self"), a.text("sub"), -1).size() - 1);
     }},
    {"str.lower(self)", builtin, [](const Invocation& a) { return with_case(a, to_lower); }},
    {"str.upper(self)", builtin, [](const Invocation& a) { return with_case(a, to_upper); }},
    {"str.capitalize(self)", builtin,
     [](const Invocation& a) {
       return with_case(a, to_upper).substr(0, 1) + with_case(a, to_lower).erase(0, 1);
     }},
    {"str.zfill(self, width)", builtin, [](const Invocation& a) { return zero_filled(a); }},
    {"str.isdigit(self)", builtin,
     [](const Invocation& a) {
       const std::string text = ascii_text(a);
       return !text.empty() && std::all_of(text.begin(), text.end(), is_digit);
     }},
    {"str.ljust(self, width, fillchar=' ')", builtin, [](const Invocation& a) { return justified(a, '<'); }},
    {"str.rjust(self, width, fillchar=' ')", builtin, [](const Invocation& a) { return justified(a, '>'); }},
    {"str.center(self, width, fillchar=' ')", builtin, [](const Invocation& a) { return justified(a, '^'); }},
    {"ord(c)", builtin,
     [](const Invocation& a) {
       if (character_count(a.text("c")) != 1) a.refuse("c", "one character");
       return Value::from_int(code_point(a.text("c")));
     }},
    {"chr(i)", builtin, [](const Invocation& a) { return format_integer(a.integer("i"), {.type = 'c'}); }},
};

}  // namespace
}  // namespace kiln::repl
