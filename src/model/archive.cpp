#include "model/archive.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "backends/backend.h"
#include "core/errors.h"
#include "kiln/creation.h"
#include "launch/warm/side_by_side.h"
#include "model/schema.h"

namespace kiln::model {
namespace {

constexpr std::string_view export_advice =
    "make the file with PyTorch 2.10 to 2.13, from the module itself: "
    "torch.export.save(torch.export.export(model, example_inputs), \"model.pt2\")";

[[noreturn]] void advise(const io::Input& input, std::string_view problem) {
  input.refuse(fmt::format("{}; {}", problem, export_advice));
}

const io::Input& checked_as_zip(const io::Input& input) {
  if (io::ZipArchive::is_one(input)) return input;
  const std::string start = input.read_text(0, std::min<std::uint64_t>(input.size(), 9));
  if (start.size() == 9) {
    if (start[8] == '{') advise(input, "it is a safetensors file, which holds weights but no model");
    if (start[0] == '\x80' && start[1] >= 2 && start[1] <= 5)
      advise(input, "it is a pickle from torch.save, which can run code and is never read");
    // A protocol buffer whose first field is a small version number, and whose second is text or a graph.
    if (start[0] == '\x08' && start[1] > 0 && start[1] < 32 && (start[2] & 7) <= 2)
      advise(input, "it is an ONNX file, which kiln does not read");
  }
  input.refuse_as_not("torch.export", fmt::format("it is no ZIP archive; {}", export_advice));
}

/// What a ZIP archive is that holds no exported model.
std::string_view other_kind(const std::vector<io::ZipEntry>& entries) {
  const auto has = [&](std::string_view part) {
    return std::any_of(entries.begin(), entries.end(),
                       [&](const io::ZipEntry& entry) { return entry.name.find(part) != std::string::npos; });
  };
  if (has("data/aotinductor/")) return "it is an AOTInductor package, which holds compiled code and no graph";
  if (has("/constants.pkl") || has("/code/")) return "it is a TorchScript file, which kiln does not read";
  if (has("/data.pkl")) return "it is a pickle from torch.save, which can run code and is never read";
  if (has("serialized_exported_program.json")) return "it was exported by a PyTorch older than 2.8";
  if (has(".pt2")) return "it is a ZIP archive with a .pt2 file inside, which must be unpacked first";
  return "it is a ZIP archive that holds no exported model";
}

}  // namespace

Archive::Archive(const io::Input& input) : input_(input), zip_(checked_as_zip(input)), mapping_(input.map()) {
  constexpr std::string_view marker = "archive_format";
  const std::vector<io::ZipEntry>& all = zip_.entries();
  const auto format = std::find_if(all.begin(), all.end(), [&](const io::ZipEntry& each) {
    return each.name == marker || each.name.ends_with("/archive_format");
  });
  if (format == all.end()) advise(input, other_kind(all));
  const std::string folder = format->name.substr(0, format->name.size() - marker.size());
  for (const io::ZipEntry& each : all) {
    if (each.name.starts_with(folder)) entries_.emplace(each.name.substr(folder.size()), &each);
  }
  if (contains("byteorder") && (size_of("byteorder") != 6 || zip_.read_text(entry("byteorder")) != "little"))
    input.refuse("it was written on a big-endian machine");
  find_model();
}

void Archive::find_model() {
  constexpr std::string_view folder = "models/";
  constexpr std::string_view extension = ".json";
  std::vector<std::string> names;
  for (const auto& item : entries_) {
    const std::string& path = item.first;
    if (path.starts_with(folder) && path.ends_with(extension) && !path.starts_with("models/."))
      names.push_back(path.substr(folder.size(), path.size() - folder.size() - extension.size()));
  }
  if (names.empty()) advise(input_, other_kind(zip_.entries()));
  const bool has_default = contains("models/model.json");
  if (names.size() > 1 && !has_default)
    advise(input_, fmt::format("it holds {} models, and none is called 'model'", names.size()));
  model_name_ = has_default ? "model" : names[0];
}

const io::ZipEntry& Archive::entry(const std::string& name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end())
    input_.refuse(fmt::format("damaged: the entry {} is missing", io::excerpt(name)));
  return *found->second;
}

Json Archive::read_json(const std::string& name) const {
  constexpr std::uint64_t longest = 128 << 20;
  if (size_of(name) > longest)
    input_.refuse(
        fmt::format("{} has {} bytes, past the limit of 128 MiB", io::excerpt(name), size_of(name)));
  const std::string text = zip_.read_text(entry(name));
  try {
    return parse_json(text);
  } catch (const Damage& damage) {
    input_.refuse(fmt::format("{}: {}", io::excerpt(name), damage.what()));
  }
}

char* Archive::mapped(const io::ZipEntry& entry) const {
  if (!mapping_ || !entry.is_stored || entry.size == 0) return nullptr;
  const std::uint64_t offset = zip_.offset_of_stored(entry);
  return offset % 16 == 0 ? mapping_.get() + offset : nullptr;
}

void Archive::verify_weights_during(const std::function<void()>& work) {
  // Smaller ones take less time than finding them twice, and a few threads read as fast as memory delivers.
  constexpr std::uint64_t least_bytes = 256 << 10;
  constexpr int most_threads = 4;
  struct Check {
    const io::ZipEntry* entry;
    const char* start;
    bool has_passed = false;
  };
  std::vector<Check> checks;
  for (const auto& [name, entry] : entries_) {
    if (!name.starts_with("data/weights/") || entry->size < least_bytes) continue;
    if (const char* start = mapped(*entry)) checks.push_back({entry, start});
  }
  std::sort(checks.begin(), checks.end(),
            [](const Check& a, const Check& b) { return a.entry->size > b.entry->size; });
  launch::side_by_side(1 + checks.size(), std::min(backend::cpu_threads(), most_threads),
                       [&](std::size_t task) {
                         if (task == 0) return work();
                         Check& check = checks[task - 1];
                         check.has_passed = io::ZipArchive::is_sound(*check.entry, check.start);
                       });
  for (const Check& check : checks) {
    if (check.has_passed) verified_.insert(check.entry);
  }
}

Tensor Archive::read_bytes(const std::string& name) const {
  const io::ZipEntry& found = entry(name);
  const auto size = static_cast<std::int64_t>(found.size);
  if (char* start = mapped(found)) {
    if (!verified_.contains(&found)) zip_.check(found, start);
    return from_blob(start, size, {.dtype = uint8, .deleter = [kept = mapping_](void*) {}});
  }
  Tensor bytes = empty(size, {.dtype = uint8, .device = Device()});
  zip_.read(found, bytes.data_ptr());
  return bytes;
}

void Archive::refuse_with_advice(std::string_view problem) const { advise(input_, problem); }

}  // namespace kiln::model
