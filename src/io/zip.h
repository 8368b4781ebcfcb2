#pragma once

// Reading ZIP archives, ZIP64 too, with libzip.

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "io/input.h"

namespace kiln::io {

struct ZipEntry {
  std::string name;
  /// Unpacked.
  std::uint64_t size = 0;
  std::uint32_t checksum = 0;
  bool is_stored = false;
  std::uint64_t index = 0;
};

/// All errors are the input's, which must outlive this.
class ZipArchive {
 public:
  /// Refuses an archive that would unpack to more than 256 MiB plus 100 times its own size.
  explicit ZipArchive(const Input& input);
  ~ZipArchive();
  ZipArchive(const ZipArchive&) = delete;
  ZipArchive& operator=(const ZipArchive&) = delete;

  /// Whether the input starts as an archive does.
  static bool is_one(const Input& input);

  /// In the archive's order, without folders.
  const std::vector<ZipEntry>& entries() const { return entries_; }

  /// Unpacks the entry's `size` bytes, and checks their checksum.
  void read(const ZipEntry& entry, void* to) const;
  std::string read_text(const ZipEntry& entry) const;

  /// Where the bytes of a stored entry that has some lie, for a caller that maps them and then calls `check`.
  std::uint64_t offset_of_stored(const ZipEntry& entry) const;
  void check(const ZipEntry& entry, const void* bytes) const;
  /// The same without throwing, for any thread.
  static bool is_sound(const ZipEntry& entry, const void* bytes);

 private:
  struct Reader;

  ZipEntry entry_at(std::uint64_t index) const;
  void unpack(const ZipEntry& entry, void* to, std::uint64_t count) const;
  [[noreturn]] void refuse(const ZipEntry& entry, std::string_view problem) const;

  const Input& input_;
  std::unique_ptr<Reader> reader_;
  std::vector<ZipEntry> entries_;
};

}  // namespace kiln::io
