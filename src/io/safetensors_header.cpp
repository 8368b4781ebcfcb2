#include "io/safetensors_header.h"

#include <fmt/core.h>

#include <limits>
#include <nlohmann/json.hpp>

#include "io/output.h"

namespace kiln::io {
namespace {

using Json = nlohmann::json;

/// Takes the parser's events, so that a hostile header is refused at its first wrong token and no tree is
/// built for it.
class HeaderReader {
 public:
  explicit HeaderReader(const Input& input) : input_(input) {}

  SafetensorsHeader take_header() { return std::move(header_); }

  bool key(std::string& text) {
    if (depth_ == 1) {
      name_ = std::move(text);
      field_ = Field::unknown;
    } else if (depth_ == 2 && in_metadata()) {
      header_.metadata.emplace_back(std::move(text), "");
    } else if (depth_ == 2) {
      start_field(text);
    }
    return true;
  }

  bool start_object(std::size_t /*size*/) {
    if (depth_ == 1 && !in_metadata()) {
      header_.entries.emplace_back().name = name_;
      missing_.assign(std::begin(field_names), std::end(field_names));
      offsets_.clear();
    }
    if (depth_ > 1) skip("an object");
    return descend();
  }

  bool end_object() {
    if (--depth_ != 1 || in_metadata()) return true;
    if (!missing_.empty()) refuse("lacks " + excerpt(missing_.front()));
    if (offsets_.size() != 2) refuse("needs two data_offsets");
    entry().begin = offsets_[0];
    entry().end = offsets_[1];
    return true;
  }

  bool start_array(std::size_t /*size*/) {
    if (depth_ != 2 || (field_ != Field::shape && field_ != Field::data_offsets)) skip("a list");
    return descend();
  }

  bool end_array() {
    --depth_;
    return true;
  }

  bool string(std::string& text) {
    if (depth_ == 2 && in_metadata()) {
      header_.metadata.back().second = std::move(text);
      return true;
    }
    if (depth_ != 2 || field_ != Field::dtype) return skip("a string");
    entry().dtype = std::move(text);
    return true;
  }

  bool number_unsigned(std::uint64_t value) {
    if (depth_ != 3 || field_ == Field::unknown) return skip("a number");
    if (value > std::numeric_limits<std::int64_t>::max())
      refuse(fmt::format("has the impossible size {}", value));
    if (field_ == Field::shape) {
      if (entry().shape.size() == max_rank) refuse(fmt::format("has more than {} dimensions", max_rank));
      entry().shape.push_back(static_cast<std::int64_t>(value));
    } else {
      if (offsets_.size() == 2) refuse("needs two data_offsets");
      offsets_.push_back(value);
    }
    return true;
  }

  bool null() { return (depth_ == 1 && in_metadata()) || skip("null"); }
  bool boolean(bool /*value*/) { return skip("a boolean"); }
  bool number_integer(std::int64_t /*value*/) { return skip("a negative number"); }
  bool number_float(double /*value*/, const std::string& text) { return skip("the number " + excerpt(text)); }
  bool binary(Json::binary_t& /*bytes*/) { return skip("binary data"); }

  bool parse_error(std::size_t position, const std::string& /*token*/, const Json::exception& /*error*/) {
    input_.refuse(fmt::format("damaged header: its JSON breaks off or goes wrong at byte {}", position));
  }

 private:
  enum class Field { dtype, shape, data_offsets, unknown };
  static constexpr std::string_view field_names[] = {"dtype", "shape", "data_offsets"};

  bool in_metadata() const { return name_ == metadata_key; }
  SafetensorsHeader::Entry& entry() { return header_.entries.back(); }

  [[noreturn]] void refuse(std::string_view problem) const {
    input_.refuse(fmt::format("the header's entry {} {}", excerpt(name_), problem));
  }

  void start_field(std::string_view name) {
    const auto* found = std::find(std::begin(field_names), std::end(field_names), name);
    field_ = static_cast<Field>(found - std::begin(field_names));
    if (field_ != Field::unknown && std::erase(missing_, name) == 0) refuse("repeats " + excerpt(name));
  }

  /// Passes over a value that belongs to a field from a later version of the format, and refuses any other.
  bool skip(std::string_view what) const {
    if (depth_ >= 2 && !in_metadata() && field_ == Field::unknown) return true;
    refuse(fmt::format("has {} where none belongs", what));
  }

  bool descend() {
    constexpr int deepest = 32;
    if (++depth_ > deepest) refuse("is nested too deeply");
    return true;
  }

  const Input& input_;
  SafetensorsHeader header_;
  /// 1 among the names, 2 among an entry's fields, 3 in a field's list.
  int depth_ = 0;
  std::string name_;
  Field field_ = Field::unknown;
  std::vector<std::string_view> missing_;
  std::vector<std::uint64_t> offsets_;
};

std::string json_string(const std::string& text, const std::string& path) {
  try {
    return Json(text).dump();
  } catch (const Json::type_error&) {
    refuse_to_save(path, excerpt(text) + " is not valid UTF-8");
  }
}

void append_member(std::string& members, std::string_view key, std::string_view value) {
  members += fmt::format("{}{}:{}", members.empty() ? "" : ",", key, value);
}

}  // namespace

SafetensorsHeader parse_safetensors_header(const Input& input, const std::string& text) {
  // The parser would take a NUL for the end of the text.
  if (text.find('\0') != std::string::npos) input.refuse("damaged header: its JSON has a NUL in it");
  HeaderReader reader(input);
  Json::sax_parse(text, &reader);
  return reader.take_header();
}

std::string format_safetensors_header(const SafetensorsHeader& header, const std::string& path) {
  std::string pairs;
  for (const auto& [key, value] : header.metadata)
    append_member(pairs, json_string(key, path), json_string(value, path));

  std::string members;
  if (!pairs.empty()) append_member(members, json_string(std::string(metadata_key), path), "{" + pairs + "}");
  for (const SafetensorsHeader::Entry& entry : header.entries) {
    append_member(members, json_string(entry.name, path),
                  fmt::format(R"({{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})", entry.dtype,
                              to_string(entry.shape), entry.begin, entry.end));
  }
  return "{" + members + "}";
}

}  // namespace kiln::io
