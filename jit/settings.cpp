#include "jit/settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <map>
#include <stdexcept>

#include "jit/fork_safe_mutex.h"
#include "jit/log.h"

namespace kiln::jit {
namespace {

std::map<std::string, std::string>& overrides() {
  static auto* const values = new std::map<std::string, std::string>;
  return *values;
}

[[noreturn]] void refuse(const char* name, std::string_view expected) {
  throw std::runtime_error(fmt::format("{}: expected {}, got '{}'", name, expected, variable(name)));
}

bool read_switch(const char* name, std::string_view off, std::string_view on) {
  const std::string value = variable(name);
  if (value == on) return true;
  if (!value.empty() && value != off) refuse(name, fmt::format("'{}' or '{}'", on, off));
  return false;
}

std::string read_cache_directory() {
  if (std::string chosen = variable("KILN_CACHE_DIR"); !chosen.empty()) return chosen;
  // The XDG specification has a relative path ignored.
  if (const std::string base = variable("XDG_CACHE_HOME"); base.starts_with('/')) return base + "/kiln";
  if (const std::string home = variable("HOME"); home.starts_with('/')) return home + "/.cache/kiln";
  return {};
}

std::int64_t read_cache_bytes() {
  const std::string text = variable("KILN_CACHE_SIZE");
  const std::optional<std::int64_t> bytes = parse_size(text.empty() ? "1G" : text);
  if (!bytes) refuse("KILN_CACHE_SIZE", "a size such as 200K, 500M or 1G");
  return *bytes;
}

int read_count(const char* name, int unset, std::string_view expected) {
  const std::string text = variable(name);
  if (text.empty()) return unset;
  int count = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, count).ptr != end || count <= 0) refuse(name, expected);
  return count;
}

}  // namespace

Settings settings() {
  return {
      .cache_directory = read_cache_directory(),
      .cache_bytes = read_cache_bytes(),
      .may_compile = !read_switch("KILN_COMPILE", "auto", "never"),
      .compile_timeout_seconds = read_count("KILN_COMPILE_TIMEOUT", 60, "a positive whole number of seconds"),
      .host_compiler = variable("KILN_CXX"),
      .line_info = read_switch("KILN_LINEINFO", "0", "1"),
      .log = logs("jit")};
}

int compile_jobs() { return read_count("KILN_COMPILE_JOBS", 0, "a positive whole number"); }

bool are_log_topics(std::string_view list) {
  const std::vector<std::string> topics = split(list, ',');
  return std::all_of(topics.begin(), topics.end(), [](const std::string& topic) {
    return topic == "jit" || topic == "vendor" || topic == "schedule";
  });
}

bool logs(std::string_view topic) {
  const std::string list = variable("KILN_LOG");
  if (!are_log_topics(list))
    refuse("KILN_LOG", "any of 'jit', 'vendor' and 'schedule', with commas between them");
  return list.find(topic) != std::string::npos;
}

std::string variable(const char* name) {
  const std::lock_guard lock(fork_safe_mutex<Settings>());
  if (const auto found = overrides().find(name); found != overrides().end()) return found->second;
  // A set-user-id host must not run a compiler, or load code, that its caller chose.
  const char* value = secure_getenv(name);
  return value != nullptr ? value : "";
}

void set_variable(const char* name, std::string value) {
  const std::lock_guard lock(fork_safe_mutex<Settings>());
  overrides()[name] = std::move(value);
}

std::optional<std::int64_t> parse_size(std::string_view text) {
  std::int64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc() || count < 0) return std::nullopt;
  const std::string_view unit = text.substr(end - text.data());
  if (unit.empty()) return count;
  const std::size_t position = std::string_view("KkMmGgTt").find(unit[0]);
  if (unit.size() > 1 || position == std::string_view::npos) return std::nullopt;
  const std::int64_t scale = std::int64_t{1} << (10 * (position / 2 + 1));
  if (__builtin_mul_overflow(count, scale, &count)) return std::nullopt;
  return count;
}

std::string format_size(double bytes) {
  if (bytes < 1024) return fmt::format("{:.0f} B", bytes);
  std::string_view prefixes = "KMGTPE";
  for (bytes /= 1024; bytes >= 1024 && prefixes.size() > 1; bytes /= 1024) prefixes.remove_prefix(1);
  return fmt::format("{:.1f} {}iB", bytes, prefixes[0]);
}

std::vector<std::string> split(std::string_view list, char separator) {
  std::vector<std::string> parts;
  while (!list.empty()) {
    const std::string_view part = list.substr(0, list.find(separator));
    if (!part.empty()) parts.emplace_back(part);
    list.remove_prefix(std::min(list.size(), part.size() + 1));
  }
  return parts;
}

}  // namespace kiln::jit
