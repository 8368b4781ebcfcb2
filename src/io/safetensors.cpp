// The safetensors format: the header's length in 8 bytes, the header as JSON, and the tensors' bytes with no
// gaps.

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <tuple>

#include "io/formats.h"
#include "io/output.h"
#include "io/safetensors_header.h"
#include "io/stored_array.h"

namespace kiln::io {
namespace {

using Entry = SafetensorsHeader::Entry;

constexpr int length_bytes = 8;
// The format's own limit.
constexpr std::uint64_t longest_header = 100'000'000;

std::optional<std::string> repeated(std::vector<std::string_view> names) {
  std::sort(names.begin(), names.end());
  const auto found = std::adjacent_find(names.begin(), names.end());
  return found == names.end() ? std::nullopt : std::optional(excerpt(*found));
}

/// Returns where the tensors' bytes start.
std::uint64_t find_data(const Input& input) {
  if (input.size() <= length_bytes || input.read_text(length_bytes, 1) != "{") {
    input.refuse_as_not("safetensors", "no JSON header follows its first 8 bytes");
  }
  const std::uint64_t length = input.read_little_endian(0, length_bytes);
  if (length > std::min(longest_header, input.size() - length_bytes)) {
    input.refuse(fmt::format("the header claims {} bytes, but the file has {} and the format allows {}",
                             length, input.size(), longest_header));
  }
  return length_bytes + length;
}

const StoredType* type_of(const Entry& entry) {
  return find_stored_type(&StoredType::safetensors_code, entry.dtype);
}

/// Entries that tile the data exactly cannot, all together, claim more memory than the file's size.
void check_tiling(const Input& input, const std::vector<Entry>& sorted, std::uint64_t data_size) {
  std::uint64_t position = 0;
  for (const Entry& entry : sorted) {
    // The size of an unknown type is unknown, but its bytes are never read.
    const StoredType* type = type_of(entry);
    const std::uint64_t needed =
        type != nullptr ? byte_count(input, {type, entry.shape}) : entry.end - entry.begin;
    if (entry.end < entry.begin || entry.end - entry.begin != needed) {
      input.refuse(fmt::format("{} is {} {}, which takes {} bytes, but its data_offsets are [{}, {}]",
                               excerpt(entry.name), excerpt(entry.dtype), to_string(entry.shape), needed,
                               entry.begin, entry.end));
    }
    if (entry.begin != position) {
      input.refuse(fmt::format("{} starts at {} instead of {}: tensors may not overlap or leave gaps",
                               excerpt(entry.name), entry.begin, position));
    }
    position = entry.end;
  }
  if (position != data_size) {
    input.refuse(
        fmt::format("the header promises {} bytes of tensors, but {} follow it", position, data_size));
  }
}

/// With its entries checked, and in the order of their bytes.
SafetensorsHeader read_header(const Input& input, std::uint64_t data_start) {
  SafetensorsHeader header =
      parse_safetensors_header(input, input.read_text(length_bytes, data_start - length_bytes));
  std::sort(header.entries.begin(), header.entries.end(), [](const Entry& a, const Entry& b) {
    return std::tie(a.begin, a.end) < std::tie(b.begin, b.end);
  });
  std::vector<std::string_view> names;
  names.reserve(header.entries.size());
  for (const Entry& entry : header.entries) names.push_back(entry.name);
  if (const auto name = repeated(names)) input.refuse("the header repeats the name " + *name);
  check_tiling(input, header.entries, input.size() - data_start);
  return header;
}

SafetensorsHeader plan_header(const NamedTensors& tensors, const std::string& path,
                              const Metadata& metadata) {
  std::vector<std::string_view> keys;
  for (const auto& pair : metadata) keys.push_back(pair.first);
  if (const auto key = repeated(keys)) refuse_to_save(path, "the metadata repeats the key " + *key);
  if (!tensors.unreadable().empty()) {
    refuse_to_save(
        path, fmt::format(
                  "the tensor {} could not be read, and would be lost; copy the others to a new NamedTensors",
                  excerpt(tensors.unreadable().begin()->first)));
  }
  for (const auto& [name, tensor] : tensors) {
    if (name == metadata_key) refuse_to_save(path, "the format reserves the name " + excerpt(name));
    if (!tensor.defined()) refuse_to_save(path, "the tensor " + excerpt(name) + " is undefined");
  }

  SafetensorsHeader header{{}, metadata};
  std::uint64_t position = 0;
  // Wider elements go first, which aligns every tensor for readers that map the file.
  for (const int width : {8, 4, 2, 1}) {
    for (const auto& [name, tensor] : tensors) {
      if (tensor.element_size() != width) continue;
      const std::uint64_t end = position + static_cast<std::uint64_t>(tensor.numel()) * width;
      header.entries.push_back({name, std::string(stored_type_of(tensor.dtype()).safetensors_code),
                                tensor.shape(), position, end});
      position = end;
    }
  }
  return header;
}

}  // namespace

NamedTensors read_safetensors(const Input& input, const LoadOptions& options) {
  const std::uint64_t data_start = find_data(input);
  const SafetensorsHeader header = read_header(input, data_start);
  TensorCollector tensors(input);
  for (const Entry& entry : header.entries) {
    tensors.add(entry.name, [&] {
      const std::string subject = excerpt(entry.name);
      const StoredType* type = type_of(entry);
      if (type == nullptr)
        input.refuse_unreadable(
            fmt::format("{} has the dtype {}, which kiln lacks", subject, excerpt(entry.dtype)));
      return read_array(input, {type, entry.shape, data_start + entry.begin}, subject, options);
    });
  }
  return tensors.take();
}

Metadata read_safetensors_metadata(const Input& input) {
  return read_header(input, find_data(input)).metadata;
}

void write_safetensors(const NamedTensors& tensors, const std::string& path, const Metadata& metadata) {
  const SafetensorsHeader header = plan_header(tensors, path, metadata);
  std::string text = format_safetensors_header(header, path);
  while (text.size() % length_bytes != 0) text += ' ';
  if (text.size() > longest_header) {
    refuse_to_save(path, fmt::format("the header takes {} bytes, but the format allows {}", text.size(),
                                     longest_header));
  }

  Output output(path);
  output.write_little_endian(text.size(), length_bytes);
  output.write(text);
  for (const Entry& entry : header.entries) output.write_elements(tensors[entry.name]);
  output.commit();
}

}  // namespace kiln::io
