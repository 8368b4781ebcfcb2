#include "backends/memory/arena.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace kiln::backend {
namespace {

/// Eight bins for each power of two. A size is at least 64.
int bin_of(std::size_t size) {
  const int exponent = 63 - std::countl_zero(size);
  return exponent * 8 + static_cast<int>((size >> (exponent - 3)) & 7);
}

/// The smallest that is large enough among a bin's first few. Of equals, the one freed last, which the
/// processor's cache may still hold.
Block* search_bin(Block* block, std::size_t size) {
  Block* best = nullptr;
  for (int seen = 0; block != nullptr && seen < 32; block = block->next_free, ++seen) {
    if (block->size == size) return block;
    if (block->size > size && (best == nullptr || block->size < best->size)) best = block;
  }
  return best;
}

}  // namespace

Arena::~Arena() {
  while (spare_ != nullptr) delete std::exchange(spare_, spare_->next_free);
}

Block* Arena::take(std::size_t size) {
  Block* block = best_fit(size);
  if (block == nullptr) return nullptr;
  // Made first, so that a failure leaves the bins whole.
  if (spare_ == nullptr) retire(new Block);
  unlink(block);
  if (block->size > size) link(split(block, size));
  return block;
}

void Arena::put(Block* block) noexcept {
  if (block->after != nullptr && block->after->is_free) {
    unlink(block->after);
    absorb_next(block);
  }
  if (block->before != nullptr && block->before->is_free) {
    block = block->before;
    unlink(block);
    absorb_next(block);
  }
  link(block);
}

std::size_t Arena::grow(MemorySource& source, std::size_t size) {
  if (last_ != nullptr) {
    const std::size_t in_hand = last_->is_free && last_->size < size ? last_->size : 0;
    const std::size_t missing = round_up(size - in_hand, granule);
    char* end = last_->data + last_->size;
    if (source.extend(end, missing)) {
      add_range(end, missing, last_);
      return missing;
    }
  }
  // Ranges that cannot be joined are shared by several middling blocks, so that rounding wastes little.
  const std::size_t needed = round_up(size, granule);
  const bool shared = key.large && !source.is_elastic() && size < 5 * granule;
  std::size_t bytes = shared ? 10 * granule : needed;
  char* data = source.acquire(bytes);
  if (data == nullptr && shared) {
    bytes = needed;
    data = source.acquire(bytes);
  }
  if (data == nullptr) return 0;
  add_range(data, bytes, nullptr);
  return bytes;
}

std::size_t Arena::trim(MemorySource& source) {
  std::vector<Block*> candidates;
  for (int bin = bin_of(granule); bin < bin_count; ++bin) {
    for (Block* block = bins_[bin]; block != nullptr; block = block->next_free) candidates.push_back(block);
  }
  std::size_t bytes = 0;
  for (Block* block : candidates) bytes += trim_block(source, block);
  held_bytes_ -= bytes;
  return bytes;
}

std::size_t Arena::trim_block(MemorySource& source, Block* block) {
  std::size_t head = 0;
  std::size_t bytes = block->size;
  if (source.is_elastic()) {
    const auto address = reinterpret_cast<std::uintptr_t>(block->data);
    head = round_up(address, granule) - address;
    bytes = (block->size - head) / granule * granule;
  } else if (block->before != nullptr || block->after != nullptr) {
    return 0;
  }
  if (bytes == 0) return 0;

  unlink(block);
  if (head > 0) {
    block = split(block, head);
    link(block->before);
  }
  if (block->size > bytes) link(split(block, bytes));
  if (block->before != nullptr) block->before->after = nullptr;
  if (block->after != nullptr) block->after->before = nullptr;
  if (last_ == block) last_ = block->before;
  source.give_back(block->data, bytes);
  retire(block);
  return bytes;
}

Block* Arena::best_fit(std::size_t size) const {
  const int own = bin_of(size);
  if (Block* block = search_bin(bins_[own], size)) return block;
  const int first = own + 1;
  std::uint64_t mask = ~std::uint64_t{0} << (first % 64);
  for (int word = first / 64; word < bin_count / 64; ++word, mask = ~std::uint64_t{0}) {
    const std::uint64_t bits = occupied_[word] & mask;
    if (bits != 0) return search_bin(bins_[word * 64 + std::countr_zero(bits)], size);
  }
  return nullptr;
}

void Arena::link(Block* block) noexcept {
  const int bin = bin_of(block->size);
  block->is_free = true;
  block->previous_free = nullptr;
  block->next_free = std::exchange(bins_[bin], block);
  if (block->next_free != nullptr) block->next_free->previous_free = block;
  occupied_[bin / 64] |= std::uint64_t{1} << (bin % 64);
}

void Arena::unlink(Block* block) noexcept {
  const int bin = bin_of(block->size);
  block->is_free = false;
  (block->previous_free != nullptr ? block->previous_free->next_free : bins_[bin]) = block->next_free;
  if (block->next_free != nullptr) block->next_free->previous_free = block->previous_free;
  if (bins_[bin] == nullptr) occupied_[bin / 64] &= ~(std::uint64_t{1} << (bin % 64));
}

Block* Arena::make_block(char* data, std::size_t size) {
  Block* block = spare_ != nullptr ? std::exchange(spare_, spare_->next_free) : new Block;
  block->data = data;
  block->size = size;
  block->arena = this;
  block->before = nullptr;
  block->after = nullptr;
  return block;
}

void Arena::retire(Block* block) noexcept { block->next_free = std::exchange(spare_, block); }

Block* Arena::split(Block* block, std::size_t size) {
  Block* rest = make_block(block->data + size, block->size - size);
  rest->before = block;
  rest->after = std::exchange(block->after, rest);
  if (rest->after != nullptr) rest->after->before = rest;
  block->size = size;
  if (last_ == block) last_ = rest;
  return rest;
}

void Arena::absorb_next(Block* block) noexcept {
  Block* next = block->after;
  block->size += next->size;
  block->after = next->after;
  if (block->after != nullptr) block->after->before = block;
  if (last_ == next) last_ = block;
  retire(next);
}

void Arena::add_range(char* data, std::size_t size, Block* before) {
  Block* block = make_block(data, size);
  block->before = before;
  if (before != nullptr) before->after = block;
  last_ = block;
  held_bytes_ += size;
  put(block);
}

}  // namespace kiln::backend
