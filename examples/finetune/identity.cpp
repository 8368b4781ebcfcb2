#include "finetune/identity.h"

#include <fmt/core.h>
#include <kiln/creation.h>
#include <xxhash.h>

#include <cstdint>
#include <fstream>
#include <stdexcept>
#include <vector>

namespace finetune {
namespace {

std::string fingerprint(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::vector<char> piece(std::size_t{1} << 20);
  XXH64_hash_t hash = 0;
  while (file.read(piece.data(), std::ssize(piece)).gcount() > 0)
    hash = XXH3_64bits_withSeed(piece.data(), file.gcount(), hash);
  if (!file.eof()) throw std::runtime_error(fmt::format("cannot read '{}'", path));
  return fmt::format("with the hash {:016x}", hash);
}

}  // namespace

Identity identify(const Settings& settings) {
  const auto text = [](auto number) { return fmt::format("{}", number); };
  return {{"a train.pt2", fingerprint(settings.folder + "/train.pt2")},
          {"a train.safetensors", fingerprint(settings.folder + "/train.safetensors")},
          {"--epochs", text(settings.epochs)},
          {"--batch", text(settings.batch)},
          {"--lr", text(settings.lr)},
          {"--weight-decay", text(settings.weight_decay)},
          {"--warmup", text(settings.warmup)},
          {"--clip", text(settings.clip)},
          {"--seed", text(settings.seed)},
          {"--autocast", settings.autocast}};
}

void add_identity(const Identity& identity, kiln::NamedTensors& checkpoint) {
  for (const auto& [name, text] : identity) {
    const std::vector<std::uint8_t> bytes(text.begin(), text.end());
    checkpoint.insert_or_assign("identity." + name, kiln::tensor(bytes, {.device = "cpu"}));
  }
}

void check_identity(const Identity& identity, const kiln::NamedTensors& checkpoint) {
  for (const auto& [name, text] : identity) {
    if (!checkpoint.contains("identity." + name)) throw std::runtime_error("another program wrote it");
    const std::vector<std::uint8_t> bytes = checkpoint["identity." + name].to_vector<std::uint8_t>();
    if (const std::string saved(bytes.begin(), bytes.end()); saved != text)
      throw std::runtime_error(
          fmt::format("its run had {} {}, and this one has {} {}", name, saved, name, text));
  }
}

}  // namespace finetune
