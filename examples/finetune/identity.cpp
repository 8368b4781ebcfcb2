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

Identity::Identity(const Settings& settings) {
  const auto text = [](auto number) { return fmt::format("{}", number); };
  facts_ = {{"a train.pt2", fingerprint(settings.folder + "/train.pt2")},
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

kiln::NamedTensors Identity::state_dict() const {
  kiln::NamedTensors state;
  for (const auto& [name, text] : facts_) {
    const std::vector<std::uint8_t> bytes(text.begin(), text.end());
    state.insert_or_assign(name, kiln::tensor(bytes, {.device = "cpu"}));
  }
  return state;
}

void Identity::load_state_dict(const kiln::NamedTensors& state) {
  for (const auto& [name, text] : facts_) {
    const std::vector<std::uint8_t> bytes = state[name].to_vector<std::uint8_t>();
    if (const std::string saved(bytes.begin(), bytes.end()); saved != text)
      throw std::runtime_error(
          fmt::format("its run had {0} {1}, and this one has {0} {2}", name, saved, text));
  }
}

}  // namespace finetune
