#include "io/zip.h"

#include <fmt/core.h>
#include <libdeflate.h>
#include <zip.h>

#include <algorithm>

namespace kiln::io {

/// The input as a source for libzip, and the archive that is open on it.
struct ZipArchive::Reader {
  explicit Reader(const Input& source) : input(source) { zip_error_init(&error); }
  ~Reader() {
    zip_discard(archive);
    zip_error_fini(&error);
  }
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;

  static zip_int64_t serve(void* reader, void* data, zip_uint64_t length, zip_source_cmd_t command) noexcept {
    Reader& self = *static_cast<Reader*>(reader);
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_SEEKABLE;
      case ZIP_SOURCE_STAT:
        static_cast<zip_stat_t*>(data)->size = self.input.size();
        static_cast<zip_stat_t*>(data)->valid |= ZIP_STAT_SIZE;
        return sizeof(zip_stat_t);
      case ZIP_SOURCE_READ:
        return self.read(data, std::min(length, self.input.size() - self.position));
      case ZIP_SOURCE_SEEK: {
        const zip_int64_t target =
            zip_source_seek_compute_offset(self.position, self.input.size(), data, length, &self.error);
        if (target < 0) return -1;
        self.position = target;
        return 0;
      }
      case ZIP_SOURCE_TELL:
        return static_cast<zip_int64_t>(self.position);
      case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&self.error, data, length);
      default:
        return 0;
    }
  }

  zip_int64_t read(void* to, std::uint64_t count) noexcept try {
    input.read(position, count, to);
    position += count;
    return static_cast<zip_int64_t>(count);
  } catch (const std::exception&) {
    zip_error_set(&error, ZIP_ER_READ, 0);  // No exception may pass through C.
    return -1;
  }

  const Input& input;
  std::uint64_t position = 0;
  zip_error_t error{};
  zip_t* archive = nullptr;
};

bool ZipArchive::is_one(const Input& input) {
  const std::string start = input.read_text(0, std::min<std::uint64_t>(input.size(), 4));
  return start == "PK\3\4" || start == "PK\5\6";
}

ZipArchive::ZipArchive(const Input& input) : input_(input), reader_(std::make_unique<Reader>(input)) {
  zip_source_t* source = zip_source_function_create(Reader::serve, reader_.get(), &reader_->error);
  reader_->archive = zip_open_from_source(source, ZIP_RDONLY, &reader_->error);
  if (reader_->archive == nullptr) {
    zip_source_free(source);
    input.refuse(fmt::format("truncated or damaged: the ZIP archive's directory cannot be read ({})",
                             zip_error_strerror(&reader_->error)));
  }
  const std::uint64_t limit = (std::uint64_t{256} << 20) + 100 * input.size();
  std::uint64_t unpacked = 0;
  for (zip_int64_t i = 0; i < zip_get_num_entries(reader_->archive, 0); ++i) {
    ZipEntry entry = entry_at(i);
    if (entry.size > limit - unpacked) {
      refuse(entry,
             fmt::format("would unpack to {} bytes, past this archive's limit of {} in all (256 MiB plus "
                         "100 times its size); if that is right, store it without compression",
                         entry.size, limit));
    }
    unpacked += entry.size;
    if (!entry.name.ends_with('/')) entries_.push_back(std::move(entry));
  }
}

ZipArchive::~ZipArchive() = default;

ZipEntry ZipArchive::entry_at(std::uint64_t index) const {
  zip_stat_t status;
  if (zip_stat_index(reader_->archive, index, 0, &status) != 0 || status.name == nullptr)
    input_.refuse(fmt::format("damaged: entry {} of the ZIP archive cannot be read", index));
  ZipEntry entry{status.name, status.size, status.crc, status.comp_method == ZIP_CM_STORE, index};
  if (status.comp_size > input_.size() || (entry.is_stored && status.comp_size != entry.size))
    refuse(entry, "is damaged: its size is impossible");
  return entry;
}

void ZipArchive::unpack(const ZipEntry& entry, void* to, std::uint64_t count) const {
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(
      zip_fopen_index(reader_->archive, entry.index, 0), zip_fclose);
  if (!file) refuse(entry, fmt::format("cannot be read ({})", zip_strerror(reader_->archive)));
  for (std::uint64_t done = 0; done < count;) {
    // zlib counts in 32 bits.
    const zip_int64_t got =
        zip_fread(file.get(), static_cast<char*>(to) + done, std::min<std::uint64_t>(count - done, 1 << 30));
    if (got <= 0) refuse(entry, "is truncated or damaged: it cannot be unpacked");
    done += got;
  }
}

void ZipArchive::read(const ZipEntry& entry, void* to) const {
  if (entry.size == 0) return;
  if (entry.is_stored) {
    input_.read(offset_of_stored(entry), entry.size, to);
  } else {
    unpack(entry, to, entry.size);
  }
  check(entry, to);
}

std::string ZipArchive::read_text(const ZipEntry& entry) const {
  std::string text(entry.size, '\0');
  read(entry, text.data());
  return text;
}

std::uint64_t ZipArchive::offset_of_stored(const ZipEntry& entry) const {
  // libzip does not tell where an entry lies, but it goes there to read the first byte.
  char first = 0;
  unpack(entry, &first, 1);
  const std::uint64_t offset = reader_->position - 1;
  if (entry.size > input_.size() - offset) refuse(entry, "is truncated");
  return offset;
}

bool ZipArchive::is_sound(const ZipEntry& entry, const void* bytes) {
  // PyTorch writes 0 where it was told to compute no checksums. libdeflate's CRC runs at the speed of memory,
  // which zlib's does not, and every weight of a model passes through it at each start.
  return entry.checksum == 0 || libdeflate_crc32(0, bytes, entry.size) == entry.checksum;
}

void ZipArchive::check(const ZipEntry& entry, const void* bytes) const {
  if (!is_sound(entry, bytes)) refuse(entry, "is damaged: its checksum is wrong");
}

void ZipArchive::refuse(const ZipEntry& entry, std::string_view problem) const {
  input_.refuse(fmt::format("the entry {} {}", excerpt(entry.name), problem));
}

}  // namespace kiln::io
