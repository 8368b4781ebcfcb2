#include "launch/kernels.h"

#include <unistd.h>

#include <atomic>

#include "jit/fork_safe_mutex.h"
#include "jit/source.h"
#include "kiln/error.h"
#include "launch/warm/catalogue.h"
#include "launch/warm/dry_run.h"

namespace kiln::launch {
namespace {

struct Key {
  const Definition* definition;
  Signature signature;
  jit::Variant variant;
  Device device;
};

struct Entry {
  Key key;
  Entry* next = nullptr;
  std::atomic<bool> is_ready{false};
  /// See `FetchLock`.
  std::atomic<pid_t> fetcher{0};
  Kernel kernel{};
};

/// Held while a kernel is fetched. It records the holder's process, so that a child forked in the middle of a
/// compile takes the lock over, where with a mutex it would wait for a thread that it does not have.
class FetchLock {
 public:
  explicit FetchLock(Entry& entry) : fetcher_(entry.fetcher) {
    const pid_t self = getpid();
    while (fetcher_.exchange(self) == self) fetcher_.wait(self);
  }
  ~FetchLock() {
    fetcher_ = 0;
    fetcher_.notify_all();
  }
  FetchLock(const FetchLock&) = delete;
  FetchLock& operator=(const FetchLock&) = delete;

 private:
  std::atomic<pid_t>& fetcher_;
};

/// Chains that only ever grow at the front, so that readers need no lock.
constexpr int bucket_bits = 12;
constinit std::atomic<Entry*> buckets[1 << bucket_bits]{};

/// Threads count launches in different cache lines.
struct alignas(64) LaunchCount {
  std::atomic<std::int64_t> value{0};
};
constexpr unsigned launch_count_lines = 32;
constinit LaunchCount launch_counts[launch_count_lines]{};
constinit std::atomic<unsigned> counting_threads{0};

constinit std::atomic<std::int64_t> general_fallbacks{0};
constinit KernelStats loaded_stats{};

std::atomic<Entry*>& bucket_for(const Definition& definition, const Signature& signature,
                                const jit::Variant& variant) {
  constexpr std::uint64_t odd = 0x9E3779B97F4A7C15;
  std::uint64_t hash = (reinterpret_cast<std::uintptr_t>(&definition) ^ signature.hash()) * odd;
  hash = (hash ^ (hash >> 32) ^ (variant.accesses << 8) ^ static_cast<std::uint64_t>(variant.form)) * odd;
  return buckets[hash >> (64 - bucket_bits)];
}

Entry& entry_for(const Definition& definition, const Signature& signature, const jit::Variant& variant,
                 Device device) {
  std::atomic<Entry*>& bucket = bucket_for(definition, signature, variant);
  Entry* head = bucket.load(std::memory_order_acquire);
  for (;;) {
    for (Entry* entry = head; entry != nullptr; entry = entry->next) {
      const Key& key = entry->key;
      if (key.definition == &definition && key.variant == variant && key.device == device &&
          key.signature == signature) {
        return *entry;
      }
    }
    auto* fresh = new Entry{.key = {&definition, signature, variant, device}, .next = head};
    if (bucket.compare_exchange_strong(head, fresh, std::memory_order_acq_rel, std::memory_order_acquire))
      return *fresh;
    delete fresh;
  }
}

KernelOrigin count_load(const jit::KernelCode& code) {
  const std::lock_guard lock(jit::fork_safe_mutex<KernelStats>());
  loaded_stats.compile_seconds += code.compile_seconds;
  switch (code.origin) {
    case jit::Origin::bundle:
      ++loaded_stats.from_bundle;
      return KernelOrigin::bundle;
    case jit::Origin::disk:
      ++loaded_stats.from_disk;
      return KernelOrigin::disk;
    case jit::Origin::compiled:
      break;
  }
  ++loaded_stats.compiled;
  return KernelOrigin::compiled;
}

KernelOrigin make_ready(Entry& entry);

/// Takes the kernel of another key.
KernelOrigin borrow(const Key& key, Kernel& kernel) {
  Entry& entry = entry_for(*key.definition, key.signature, key.variant, key.device);
  const KernelOrigin origin = make_ready(entry);
  kernel = entry.kernel;
  return origin;
}

KernelOrigin fetch(const Key& key, Kernel& kernel) {
  // A manifest does not tell a promoted dtype that was set from the same one by default, so a preloaded
  // kernel must serve both.
  Key spelled_out = key;
  spelled_out.signature.set_promoted(key.signature.promoted());
  if (spelled_out.signature != key.signature) return borrow(spelled_out, kernel);

  const jit::Recipe recipe = make_recipe(*key.definition, key.signature);
  const auto request = [&](const jit::Variant& variant) {
    return request_for({key.definition, key.signature, variant}, recipe,
                       backend::device_info(key.device).target);
  };
  jit::KernelCode code;
  try {
    code = jit::fetch_kernel(request(key.variant));
  } catch (const std::runtime_error&) {
    if (key.variant == jit::Variant{} || !jit::is_bundled(request({}))) throw;
    const KernelOrigin origin = borrow({key.definition, key.signature, {}, key.device}, kernel);
    kernel.is_fallback = true;
    return origin;
  }
  kernel = {
      .function = backend::load(key.device, code),
      .variant = key.variant,
      .fault_tag = backend::fault_tag(key.definition->name),
      .pack_width = pack_width(recipe, key.variant),
      .element_cost = element_cost(recipe),
      .accumulator_bytes = recipe.reduction ? 8 * static_cast<int>(recipe.reduction->identity.size()) : 0,
      .hash = code.hash,
      .compile_seconds = code.compile_seconds,
  };
  return count_load(code);
}

[[gnu::noinline]] KernelOrigin make_ready(Entry& entry) {
  const FetchLock lock(entry);
  if (entry.is_ready.load(std::memory_order_relaxed)) return KernelOrigin::memory;
  try {
    const KernelOrigin origin = fetch(entry.key, entry.kernel);
    entry.is_ready.store(true, std::memory_order_release);
    return origin;
  } catch (const Error&) {
    throw;
  } catch (const std::runtime_error& error) {
    throw Error(std::string(entry.key.definition->name) + ": " + error.what());
  }
}

}  // namespace

FoundKernel find_kernel(const Definition& definition, const Signature& signature, const jit::Variant& variant,
                        Device device) {
  if (DryRun::active() != nullptr) return {&DryRun::idle_kernel(), KernelOrigin::memory};
  const jit::Platform platform = device.is_cuda() ? jit::Platform::cuda : jit::Platform::cpu;
  Entry& entry = entry_for(definition, signature, variant.on(platform), device);
  const bool is_ready = entry.is_ready.load(std::memory_order_acquire);
  const KernelOrigin origin = is_ready ? KernelOrigin::memory : make_ready(entry);
  if (entry.kernel.is_fallback) general_fallbacks.fetch_add(1, std::memory_order_relaxed);
  return {&entry.kernel, origin};
}

void load_kernel(const Definition& definition, const Signature& signature, const jit::Variant& variant,
                 Device device) {
  make_ready(entry_for(definition, signature, variant, device));
}

bool is_loaded(const Definition& definition, const Signature& signature, const jit::Variant& variant,
               Device device) {
  return DryRun::active() != nullptr ||
         entry_for(definition, signature, variant, device).is_ready.load(std::memory_order_acquire);
}

void count_launch() {
  constinit thread_local LaunchCount* mine = nullptr;
  if (mine == nullptr)
    mine = &launch_counts[counting_threads.fetch_add(1, std::memory_order_relaxed) % launch_count_lines];
  mine->value.fetch_add(1, std::memory_order_relaxed);
}

}  // namespace kiln::launch

namespace kiln {

KernelStats kernel_stats() {
  const std::lock_guard lock(jit::fork_safe_mutex<KernelStats>());
  KernelStats stats = launch::loaded_stats;
  stats.general_fallbacks = launch::general_fallbacks;
  for (const auto& count : launch::launch_counts)
    stats.launches += count.value.load(std::memory_order_relaxed);
  return stats;
}

}  // namespace kiln
