// Loads, stores and atomics, with their checks.
#include <algorithm>
#include <cstring>

#include "poison.h"
#include "ptx/builder.h"
#include "ptx/warp.h"
#include "violation.h"

namespace sim {
namespace {

using Addresses = std::array<uint64_t, warp_size>;

constexpr uint64_t sector_bytes = 32;

struct Access {
  size_t bytes;
  bool write;

  const char* verb() const { return write ? "write" : "read"; }
};

/// A region, with what depends on its space.
struct Target {
  Region region;
  uint64_t lane_stride = 0;
  bool is_global = false;
  bool is_shared = false;
};

/// Where the lanes of one instruction go.
struct Resolved {
  Addresses hosts;
  /// The first active lane's.
  Target target;
  /// Whether that is every lane's.
  bool in_one_region = true;
};

Region global_region(ThreadBlock& block, uint64_t address, Access access) {
  for (const Region& region : block.recent_regions) {
    if (region.holds(address, access.bytes)) return region;
  }
  try {
    const Region region = block.global->find(address, access.bytes);
    return block.recent_regions[block.next_recent++ % block.recent_regions.size()] = region;
  } catch (const Violation& violation) {
    refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "illegal {}: {}", access.verb(), violation.what());
  }
}

Target locate(const Warp& warp, Space space, uint64_t address, Access access) {
  uint64_t window = 0;
  if (space == Space::generic) {
    for (const Space candidate : {Space::shared, Space::local, Space::parameter}) {
      if (address >> 32 != window_of(candidate) >> 32) continue;
      space = candidate;
      window = window_of(candidate);
    }
  }
  Target target;
  if (window_of(space) == 0) {
    target = {.region = global_region(*warp.block, address, access), .is_global = space != Space::constant};
  } else {
    const bool shared = space == Space::shared;
    const bool local = space == Space::local;
    target.region = shared ? warp.block->shared : (local ? warp.local : warp.block->parameters);
    target.region.base = window;
    target.is_shared = shared;
    target.lane_stride = local ? warp.local.size : 0;
    if (!target.region.holds(address, access.bytes)) {
      refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "illegal {}: {} bytes at offset {} of {} bytes of {} memory",
             access.verb(), access.bytes, static_cast<int64_t>(address - window), target.region.size,
             shared ? "shared" : (local ? "local" : "parameter"));
    }
  }
  if (access.write && !target.region.writable) {
    refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "illegal write: {:#x} is read-only", address);
  }
  if (address % access.bytes != 0) {
    refuse(CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned {} of {} bytes at {:#x}", access.verb(), access.bytes,
           address);
  }
  return target;
}

/// Counts as the hardware does for one request of a warp, before any cache.
void count_sectors(GlobalMemory& memory, Addresses addresses, Access access) {
  for (uint64_t& address : addresses) address /= sector_bytes;
  if (!std::is_sorted(addresses.begin(), addresses.end())) std::sort(addresses.begin(), addresses.end());
  const auto sectors =
      static_cast<uint64_t>(std::unique(addresses.begin(), addresses.end()) - addresses.begin());
  (access.write ? memory.sectors_written : memory.sectors_read) += sectors;
}

/// Checks each active lane's access and returns its host address. Other lanes get one that is safe to read.
Resolved resolve(const Warp& warp, const Instruction& instruction, Access access) {
  const uint64_t* bases = warp.lanes<uint64_t>(instruction.address);
  const auto offset = static_cast<uint64_t>(instruction.immediate);
  const uint64_t first = bases[std::countr_zero(warp.active)] + offset;
  Resolved resolved;
  const Target& target = resolved.target = locate(warp, instruction.space, first, access);

  // Nearly always all lanes are in the first one's region, which these loops show without a branch.
  Addresses& addresses = resolved.hosts;
  const uint64_t active = warp.active;
  for (uint64_t lane = 0; lane < warp_size; ++lane) {
    const uint64_t keep = 0 - (active >> lane & 1);
    addresses[lane] = ((bases[lane] + offset) & keep) | (first & ~keep);
  }
  if (target.is_global && warp.block->global->count_sectors)
    count_sectors(*warp.block->global, addresses, access);
  const uint64_t last = target.region.size - access.bytes;
  auto host = reinterpret_cast<uint64_t>(target.region.host);
  uint64_t outside = 0;
  uint64_t low_bits = 0;
  for (uint64_t& address : addresses) {
    const uint64_t distance = address - target.region.base;
    outside |= distance | (last - distance);
    low_bits |= address;
    address = host + distance;
    host += target.lane_stride;
  }
  if (outside >> 63 == 0 && (low_bits & (access.bytes - 1)) == 0) return resolved;

  resolved.in_one_region = false;
  for_each_lane(warp.active, [&](int lane) {
    const uint64_t address = bases[lane] + offset;
    const Target own = locate(warp, instruction.space, address, access);
    const auto index = static_cast<size_t>(lane);
    addresses[index] =
        reinterpret_cast<uint64_t>(own.region.host) + address - own.region.base + index * own.lane_stride;
  });
  return resolved;
}

/// Calls visit(target, lanes) for the active lanes, all at once where they are in one region.
template <class Visit>
void for_each_target(const Warp& warp, const Instruction& instruction, const Resolved& resolved,
                     Access access, Visit visit) {
  if (resolved.in_one_region) return visit(resolved.target, warp.active);
  for_each_lane(warp.active, [&](int lane) {
    const uint64_t address =
        warp.lanes<uint64_t>(instruction.address)[lane] + static_cast<uint64_t>(instruction.immediate);
    visit(locate(warp, instruction.space, address, access), LaneMask{1} << lane);
  });
}

uint64_t offset_in(const Target& target, const Resolved& resolved, int lane) {
  return resolved.hosts[static_cast<size_t>(lane)] - reinterpret_cast<uint64_t>(target.region.host);
}

void note_hazard(const Warp& warp, const Instruction& instruction, int lane, const std::string& text) {
  std::string& first = warp.block->global->hazard;
  if (!first.empty()) return;
  first = fmt::format("{}, by thread {} in PTX line {}", text,
                      warp.index * warp_size + static_cast<uint32_t>(lane), instruction.line);
}

void check_races(const Warp& warp, const Instruction& instruction, const Resolved& resolved, size_t bytes,
                 Use use) {
  for_each_target(warp, instruction, resolved, {bytes, false}, [&](const Target& target, LaneMask lanes) {
    if (!target.is_shared) return;
    SharedAccess access{{}, lanes, warp.index, static_cast<uint32_t>(bytes), use};
    for (int lane = 0; lane < warp_size; ++lane) {
      access.offsets[static_cast<size_t>(lane)] = static_cast<uint32_t>(offset_in(target, resolved, lane));
    }
    const std::optional<Race> race = warp.block->races.add(access);
    if (!race) return;
    constexpr std::array names{"read", "write", "atomic update"};
    note_hazard(
        warp, instruction, race->lane,
        fmt::format("race on shared memory: no barrier parts another thread's {} from this {} at offset {}",
                    names[static_cast<size_t>(race->earlier)], names[static_cast<size_t>(use)],
                    offset_in(target, resolved, race->lane)));
  });
}

/// An element counts as written if any byte of it is, since a struct's padding is moved with its neighbours,
/// and a narrow number is updated atomically as a part of a word.
void check_written(const Warp& warp, const Instruction& instruction, const Resolved& resolved, size_t size,
                   size_t count) {
  for_each_target(warp, instruction, resolved, {size * count, false},
                  [&](const Target& target, LaneMask lanes) {
                    if (target.region.written == nullptr) return;
                    for_each_lane(lanes, [&](int lane) {
                      for (size_t i = 0; i < count; ++i) {
                        const uint64_t offset = offset_in(target, resolved, lane) + i * size;
                        if (std::memchr(target.region.written + offset, 1, size) != nullptr) continue;
                        note_hazard(warp, instruction, lane,
                                    fmt::format("read of {} memory that nothing wrote: {} bytes at offset {}",
                                                target.is_shared ? "shared" : "global", size, offset));
                      }
                    });
                  });
}

template <size_t bytes>
void mark_written(const Warp& warp, const Instruction& instruction, const Resolved& resolved) {
  for_each_target(warp, instruction, resolved, {bytes, true}, [&](const Target& target, LaneMask lanes) {
    if (target.region.written == nullptr) return;
    for_each_lane(lanes, [&](int lane) {
      std::memset(target.region.written + offset_in(target, resolved, lane), 1, bytes);
    });
  });
}

/// Unwritten memory holds poison, so nearly every load is cleared by a look at the values that it got.
template <class T>
bool any_poison(const Lane<T>* values) {
  uint32_t found = 0;
  for (int lane = 0; lane < warp_size; ++lane) {
    const auto value = static_cast<T>(values[lane]);
    found |= value == static_cast<T>(poison_bits) ? 1 : 0;
    if (sizeof(T) == 1) found |= value == static_cast<T>(poison_bits >> 8) ? 1 : 0;
  }
  return found != 0;
}

template <class T>
T* element(const Addresses& addresses, int lane) {
  return std::bit_cast<T*>(addresses[static_cast<size_t>(lane)]);
}

template <class T, size_t count>
void load(Warp& warp, const Instruction& instruction) {
  const Resolved resolved = resolve(warp, instruction, {count * sizeof(T), false});
  std::array<std::array<Lane<T>, warp_size>, count> values;
  bool suspect = false;
  for (size_t i = 0; i < count; ++i) {
    for (size_t lane = 0; lane < warp_size; ++lane) {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): sign extension is meant
      values[i][lane] = element<T>(resolved.hosts, static_cast<int>(lane))[i];
    }
    suspect |= any_poison<T>(values[i].data());
  }
  // Checked first, since a result may replace its own address.
  check_races(warp, instruction, resolved, count * sizeof(T), Use::read);
  if (suspect) check_written(warp, instruction, resolved, sizeof(T), count);
  for (size_t i = 0; i < count; ++i) {
    warp.assign<T>(instruction.out[i], [&](int lane) { return values[i][static_cast<size_t>(lane)]; });
  }
}

/// A kernel's parameter at a fixed place, which is the same for all lanes.
template <class T, size_t count>
void load_parameter(Warp& warp, const Instruction& instruction) {
  const uint64_t address =
      *warp.lanes<uint64_t>(instruction.address) + static_cast<uint64_t>(instruction.immediate);
  const std::byte* host =
      locate(warp, Space::parameter, address, {count * sizeof(T), false}).region.host + address;
  for (size_t i = 0; i < count; ++i) {
    warp.assign<T>(instruction.out[i], [value = reinterpret_cast<const T*>(host)[i]](int) { return value; });
  }
}

template <class T, size_t count>
void store(Warp& warp, const Instruction& instruction) {
  const Resolved resolved = resolve(warp, instruction, {count * sizeof(T), true});
  check_races(warp, instruction, resolved, count * sizeof(T), Use::write);
  mark_written<count * sizeof(T)>(warp, instruction, resolved);
  std::array<const Lane<T>*, count> values;
  for (size_t i = 0; i < count; ++i) values[i] = warp.lanes<T>(instruction.in[i]);
  for_each_lane(warp.active, [&](int lane) {
    T* out = element<T>(resolved.hosts, lane);
    for (size_t i = 0; i < count; ++i) out[i] = static_cast<T>(values[i][lane]);
  });
}

template <class T, class Update>
void atomic(Warp& warp, const Instruction& instruction) {
  const Resolved resolved = resolve(warp, instruction, {sizeof(T), true});
  ++warp.block->global->atomics;
  check_races(warp, instruction, resolved, sizeof(T), Use::atomic);
  check_written(warp, instruction, resolved, sizeof(T), 1);
  mark_written<sizeof(T)>(warp, instruction, resolved);
  for_each_lane(warp.active, [&](int lane) {
    T& cell = *element<T>(resolved.hosts, lane);
    const T old = cell;
    cell = Update{}(old, static_cast<T>(warp.lanes<T>(instruction.in[0])[lane]),
                    static_cast<T>(warp.lanes<T>(instruction.in[1])[lane]));
    warp.lanes<T>(instruction.out[0])[lane] = old;
  });
}

template <class Set, class Update>
Handler atomic_for(Type type, Update /*update*/) {
  return Set::choose(type, []<class T>() -> Handler { return atomic<T, Update>; });
}

Handler atomic_of(std::string_view name, Type type) {
  if (name == "add")
    return atomic_for<Numbers>(type, []<class T>(T a, T b, T) { return static_cast<T>(a + b); });
  if (name == "min") return atomic_for<Integers>(type, []<class T>(T a, T b, T) { return std::min(a, b); });
  if (name == "max") return atomic_for<Integers>(type, []<class T>(T a, T b, T) { return std::max(a, b); });
  if (name == "and") return atomic_for<Words>(type, []<class T>(T a, T b, T) { return a & b; });
  if (name == "or") return atomic_for<Words>(type, []<class T>(T a, T b, T) { return a | b; });
  if (name == "xor") return atomic_for<Words>(type, []<class T>(T a, T b, T) { return a ^ b; });
  if (name == "exch") return atomic_for<Words>(type, []<class T>(T, T b, T) { return b; });
  if (name == "cas") return atomic_for<Bits>(type, []<class T>(T a, T b, T c) { return a == b ? c : a; });
  if (name == "inc") return atomic_for<Words>(type, []<class T>(T a, T b, T) { return a >= b ? 0 : a + 1; });
  if (name == "dec")
    return atomic_for<Words>(type, []<class T>(T a, T b, T) { return a == 0 || a > b ? b : a - 1; });
  return nullptr;
}

template <size_t count>
Handler transfer_of(Type type, bool write, bool uniform) {
  using Stored = Types<uint8_t, uint16_t, uint32_t, uint64_t>;
  if (write) return Stored::choose(type.as_bits(), []<class T>() -> Handler { return store<T, count>; });
  using Loaded = Types<uint8_t, uint16_t, uint32_t, uint64_t, int8_t, int16_t>;
  return Loaded::choose(
      type.kind == Type::signed_int && type.bits < 32 ? type : type.as_bits(),
      [&]<class T>() -> Handler { return uniform ? load_parameter<T, count> : load<T, count>; });
}

/// One warp runs at a time and no cache is modelled, so every order is the strongest and every hint is moot.
void drop_ordering_and_hints(Statement& statement) {
  statement.take_any({"weak", "volatile", "relaxed", "acquire", "release", "acq_rel", "sc"});
  statement.take_any({"cta", "gpu", "sys", "gl"});
  statement.take_any({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  statement.take("nc");
  std::erase_if(statement.modifiers,
                [](std::string_view word) { return word.starts_with("L1") || word.starts_with("L2"); });
}

void decode_transfer(Builder& builder, Statement& statement) {
  const bool write = statement.opcode == "st";
  const Type type = statement.take_type();
  const Operand& address = statement[write ? 0 : 1];
  const std::span<const Operand> values = statement[write ? 1 : 0].elements();
  Instruction access = addressed(builder, statement, address);
  const size_t count = statement.take("v4") ? 4 : (statement.take("v2") ? 2 : 1);
  if (values.size() != count) bad_ptx("expected {} values", count);
  for (size_t i = 0; i < count; ++i) {
    if (write) access.in[i] = builder.source(values[i], type);
    if (!write) access.out[i] = builder.target(values[i], type);
  }
  const bool uniform =
      access.space == Space::parameter && builder.find(address.text).kind == Symbol::Kind::variable;
  const auto handler_of = count == 4 ? transfer_of<4> : (count == 2 ? transfer_of<2> : transfer_of<1>);
  emit_access(builder, handler_of(type, write, uniform), access);
}

void decode_atomic(Builder& builder, Statement& statement) {
  const size_t first = statement.opcode == "atom" ? 1 : 0;
  const Type type = statement.take_type();
  const std::string_view name =
      statement.take_any({"add", "min", "max", "and", "or", "xor", "exch", "cas", "inc", "dec"});
  Instruction access = addressed(builder, statement, statement[first]);
  access.in[0] = builder.source(statement[first + 1], type);
  if (name == "cas") access.in[1] = builder.source(statement[first + 2], type);
  access.out[0] = first == 1 ? builder.target(statement[0], type) : builder.temporary();
  emit_access(builder, atomic_of(name, type), access);
}

}  // namespace

Instruction addressed(Builder& builder, Statement& statement, const Operand& address) {
  if (address.kind != Operand::Kind::address) bad_ptx("expected an address");
  drop_ordering_and_hints(statement);
  Instruction instruction{.space = statement.take_space(), .immediate = address.offset};
  instruction.address = builder.source(address, u64);
  if (is_number(address.text)) return instruction;
  const Symbol& symbol = builder.find(address.text);
  if (symbol.kind == Symbol::Kind::variable) {
    instruction.space = symbol.space;
  } else if (!symbol.wide && address.offset != 0) {
    // A 32-bit address wraps: the compiler may pair a negative base with a positive offset.
    const Slot offset = builder.constant(static_cast<uint64_t>(std::exchange(instruction.immediate, 0)), u64);
    builder.emit(only<uint64_t>([]<class T>(T a, T b) { return (a + b) & 0xFFFFFFFF; }), instruction.address,
                 {instruction.address, offset});
  }
  return instruction;
}

void emit_access(Builder& builder, Handler handler, Instruction access) {
  Instruction& instruction = builder.emit(handler, 0);
  access.run = handler;
  access.line = instruction.line;
  instruction = access;
}

Handler transfer_of_four_words(bool write) { return transfer_of<4>(u32, write, false); }

bool decode_memory(Builder& builder, Statement& statement) {
  const std::string_view opcode = statement.opcode;
  if (opcode == "ld" || opcode == "ldu" || opcode == "st") {
    decode_transfer(builder, statement);
  } else if (opcode == "atom" || opcode == "red") {
    decode_atomic(builder, statement);
  } else if (opcode == "membar" || opcode == "fence" || opcode == "prefetch") {
    statement.take_space();
    drop_ordering_and_hints(statement);
  } else {
    return false;
  }
  return true;
}

}  // namespace sim
