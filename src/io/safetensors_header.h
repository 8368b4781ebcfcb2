#pragma once

// The JSON at the start of a safetensors file. Only this pair of files knows JSON.

#include <cstdint>
#include <string>
#include <vector>

#include "io/input.h"

namespace kiln::io {

struct SafetensorsHeader {
  struct Entry {
    std::string name;
    /// As the file spells it, since kiln may lack it.
    std::string dtype;
    Dims shape;
    /// The bytes [begin, end) of what follows the header.
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
  };

  std::vector<Entry> entries;
  Metadata metadata;
};

inline constexpr std::string_view metadata_key = "__metadata__";

/// Checks the syntax and the types, but not whether the numbers agree.
SafetensorsHeader parse_safetensors_header(const Input& input, const std::string& text);
/// `path` is for the error about text that is not UTF-8.
std::string format_safetensors_header(const SafetensorsHeader& header, const std::string& path);

}  // namespace kiln::io
