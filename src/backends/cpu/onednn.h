#pragma once

// oneDNN's primitives, in versions 2 and 3. They are declared here, so that one build serves both and needs
// neither's headers: the constants agree, and only the making of descriptors differs.

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "backends/convolution.h"
#include "jit/nvidia_library.h"

namespace kiln::backend::cpu::onednn {

/// Opened on first use. Null if it is not installed or is turned off.
const jit::SharedLibrary* library();
/// Whether that is a version whose primitives kiln knows.
bool has_primitives();
/// The library does not check all its own allocations, and crashes when one fails. This says whether there is
/// room for them, after giving back kiln's cached memory if that is what it takes.
bool make_room();

/// The places of a primitive's operands: `DNNL_ARG_*`.
enum class Slot : int {
  source = 1,
  destination = 17,
  weights = 33,
  scratchpad = 80,
  source_gradient = 129,
  destination_gradient = 145,
  weights_gradient = 161,
};

/// A memory descriptor of float32. Null where the library refused to make it.
using Layout = std::shared_ptr<const void>;

/// With no strides, the primitive chooses.
Layout make_layout(const std::vector<std::int64_t>& sizes, const std::vector<std::int64_t>& strides);
bool is_same(const Layout& a, const Layout& b);
std::size_t bytes_of(const Layout& layout);

struct Operand {
  Slot slot;
  void* data;
};

/// A computation for the thread count that OpenMP had when it was described. Threads may share it.
class Primitive {
 public:
  /// Both give one that is false where the library refuses.
  static Primitive convolution(const Convolution& convolution, const Layout& input, const Layout& weight,
                               const Layout& output);
  static Primitive reorder(const Layout& from, const Layout& to);

  explicit operator bool() const { return description_ != nullptr; }
  /// Such as "jit:avx2" or "ref:any".
  std::string_view implementation() const;
  Layout layout(Slot slot) const;

  /// Generates the code, which takes far longer than describing. Returns whether it could.
  bool compile();
  /// `scratchpad` has the bytes of that slot's layout.
  void run(std::span<const Operand> operands, void* scratchpad) const;

 private:
  std::shared_ptr<void> description_;
  std::shared_ptr<void> code_;
};

}  // namespace kiln::backend::cpu::onednn
