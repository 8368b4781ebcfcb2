#include "driver/cubin.h"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <string_view>

#include "violation.h"

namespace sim {
namespace {

/// An image need not be aligned.
template <class T>
T read(const char* bytes, size_t index = 0) {
  T value;
  std::memcpy(&value, bytes + index * sizeof(T), sizeof(T));
  return value;
}

class Elf {
 public:
  explicit Elf(const void* image)
      : bytes_(static_cast<const char*>(image)), header_(read<Elf64_Ehdr>(bytes_)) {}

  const Elf64_Ehdr& header() const { return header_; }

  std::string_view section(std::string_view name) const {
    const char* names = bytes_ + section_header(header_.e_shstrndx).sh_offset;
    for (size_t index = 0; index < header_.e_shnum; ++index) {
      const Elf64_Shdr section = section_header(index);
      if (name == names + section.sh_name) return {bytes_ + section.sh_offset, section.sh_size};
    }
    return {};
  }

  std::string symbol_name(size_t index) const {
    return section(".strtab").data() + read<Elf64_Sym>(section(".symtab").data(), index).st_name;
  }

 private:
  Elf64_Shdr section_header(size_t index) const { return read<Elf64_Shdr>(bytes_ + header_.e_shoff, index); }

  const char* bytes_;
  Elf64_Ehdr header_;
};

/// .nv.info is a list of records: a format byte, an attribute byte, 16 bits of value or length, then any
/// payload.
void read_resources(const Elf& elf, Cubin& cubin) {
  constexpr char has_payload = 0x04;
  constexpr char register_count = 0x2F;
  constexpr char stack_size = 0x12;
  for (std::string_view rest = elf.section(".nv.info"); rest.size() >= 4;) {
    const size_t length = rest[0] == has_payload ? read<uint16_t>(rest.data(), 1) : 0;
    if (length == 8 && (rest[1] == register_count || rest[1] == stack_size)) {
      Cubin::Resources& kernel = cubin.kernels[elf.symbol_name(read<uint32_t>(rest.data(), 1))];
      (rest[1] == register_count ? kernel.registers : kernel.stack_bytes) = read<int32_t>(rest.data(), 2);
    }
    rest.remove_prefix(std::min(4 + length, rest.size()));
  }
}

}  // namespace

bool is_cubin(const void* image) {
  return std::strncmp(static_cast<const char*>(image), ELFMAG, SELFMAG) == 0;
}

Cubin read_cubin(const void* image) {
  const Elf elf(image);
  if (elf.header().e_machine != EM_CUDA) refuse(CUDA_ERROR_INVALID_IMAGE, "the ELF file is not a cubin");
  Cubin cubin;
  const int shift = elf.header().e_ident[EI_ABIVERSION] >= 8 ? 8 : 0;
  cubin.architecture = static_cast<int>(elf.header().e_flags >> shift & 0xFF);
  cubin.ptx = elf.section(".nv_debug_ptx_txt");
  std::replace(cubin.ptx.begin(), cubin.ptx.end(), '\0', '\n');
  read_resources(elf, cubin);
  return cubin;
}

}  // namespace sim
