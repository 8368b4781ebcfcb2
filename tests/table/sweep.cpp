#include "table/sweep.h"

#include <cstdlib>

#include "support/testing.h"
#include "table/departures.h"

namespace kiln::test {
namespace {

std::string setting(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value == nullptr || *value == '\0' ? otherwise : value;
}

/// By name, so that the overloads of an operation, which share its kernels, are drawn together, and so that a
/// new entry changes no other's lot. A share of one in 8 is part of that of one in 4.
bool is_drawn(std::string_view name, int one_in) {
  std::uint64_t state = std::stoull(setting("KILN_SWEEP_SEED", "0"));
  for (const char letter : name) state = Random(state + letter).integer(0, INT64_MAX - 1);
  return state % one_in == 0;
}

std::vector<const table::Entry*> chosen_entries(int one_in) {
  const std::string names = setting("KILN_SWEEP", "");
  std::vector<const table::Entry*> entries;
  for (const table::Family& family : table::families()) {
    for (const table::Entry& entry : family.entries) {
      const bool is_named = words(',', names, ',').find(words(',', entry.name(), ',')) != std::string::npos;
      if (names.empty() ? is_drawn(entry.name(), one_in) : names == "all" || is_named)
        entries.push_back(&entry);
    }
  }
  // Neighbours share kernels, so a part is a run of them.
  const std::string part = setting("KILN_SWEEP_PART", "1/1");
  const std::size_t index = std::stoul(part);
  const std::size_t parts = std::stoul(part.substr(part.find('/') + 1));
  if (index < 1 || index > parts)
    throw std::invalid_argument("KILN_SWEEP_PART must be like 2/4, got " + part);
  const auto start = [&](std::size_t i) {
    return entries.begin() + static_cast<std::ptrdiff_t>(entries.size() * i / parts);
  };
  return {start(index - 1), start(index)};
}

}  // namespace

void sweep(Share share, const std::function<std::string(const Sample&)>& check) {
  const std::vector<const table::Entry*> entries = chosen_entries(on_cuda() ? share.on_cuda : share.on_cpu);
  SKIP_UNLESS(!entries.empty(), "KILN_SWEEP chooses no entry");
  for (const table::Entry* entry : entries) {
    std::string problem;
    try {
      const Sample sample(*entry);
      if (!on_cuda() && departs(Departure::needs_gpu, sample)) continue;
      problem = check(sample);
    } catch (const std::exception& error) {
      problem = words("it threw: ", error.what());
    }
    CHECK_MESSAGE(problem.empty(), words(entry->signature, " {", entry->sample, "}: ", problem));
  }
}

}  // namespace kiln::test
