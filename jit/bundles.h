#pragma once

// The bundles that this process has loaded. Everything here throws `std::runtime_error`.

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cache/bundle.h"
#include "jit/stored_kernel.h"
#include "jit/target.h"

namespace kiln::jit {

/// This kiln's version. Code from a bundle of any other never runs.
std::string_view release();

/// A bundle's bytes, checked, and what they hold.
class KernelBundle {
 public:
  /// `name` is for messages.
  KernelBundle(std::string name, std::string bytes);
  static std::unique_ptr<const KernelBundle> read(const std::string& path);
  KernelBundle(const KernelBundle&) = delete;
  KernelBundle& operator=(const KernelBundle&) = delete;

  const std::string& name() const { return name_; }
  std::string_view bytes() const { return bytes_; }
  const cache::Bundle& contents() const { return contents_; }
  const std::vector<Target>& targets() const { return targets_; }
  std::vector<StoredKernel> kernels() const;

  bool is_current() const { return contents_.release == release(); }
  /// Whether it has code that this kiln can run on the machine.
  bool serves(const Target& machine) const;
  /// Of those that the machine runs, the one for the nearest target.
  std::optional<StoredKernel> find(std::string_view identity, std::string_view variant,
                                   const Target& machine) const;

  static cache::Key key_of(std::string_view identity, std::string_view variant);

 private:
  std::string name_;
  std::string bytes_;
  cache::Bundle contents_;
  std::vector<Target> targets_;
};

/// Bundles are never unloaded, and one that is loaded already is not added again.
void add_bundle(std::unique_ptr<const KernelBundle> bundle);

/// Those that were added, and those that `KILN_BUNDLE` names, which are read at the first call.
std::vector<const KernelBundle*> loaded_bundles();

}  // namespace kiln::jit
