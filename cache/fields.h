#pragma once

// The encoding of every binary format: little-endian 64-bit numbers, and byte strings after their length.

#include <cstdint>
#include <string>
#include <string_view>

#include "cache/key.h"

namespace kiln::cache {

class FieldWriter {
 public:
  FieldWriter& raw(std::string_view bytes) {
    bytes_ += bytes;
    return *this;
  }
  FieldWriter& number(std::uint64_t value) {
    for (int shift = 0; shift < 64; shift += 8) bytes_ += static_cast<char>(value >> shift);
    return *this;
  }
  FieldWriter& key(Key value) { return number(value.high).number(value.low); }
  FieldWriter& text(std::string_view bytes) { return number(bytes.size()).raw(bytes); }

  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

/// Reads without copying. Past the end it gives zeros and empty strings, and `ok` turns false for good.
class FieldReader {
 public:
  explicit FieldReader(std::string_view bytes) : rest_(bytes) {}

  std::string_view raw(std::uint64_t size) {
    ok_ = ok_ && size <= rest_.size();
    if (!ok_) return {};
    const std::string_view bytes = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return bytes;
  }
  std::uint64_t number() {
    std::uint64_t value = 0;
    int shift = 0;
    for (const char byte : raw(8)) {
      value |= std::uint64_t{static_cast<unsigned char>(byte)} << shift;
      shift += 8;
    }
    return value;
  }
  Key key() { return {number(), number()}; }
  std::string_view text() { return raw(number()); }

  bool ok() const { return ok_; }
  /// Whether everything was read, and nothing more.
  bool complete() const { return ok_ && rest_.empty(); }
  std::string_view rest() const { return rest_; }

 private:
  std::string_view rest_;
  bool ok_ = true;
};

}  // namespace kiln::cache
