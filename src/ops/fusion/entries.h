#pragma once

// Fused kernels in manifests.
//
// Note [Kernels by shape]
// Shapes choose among a fused function's kernels in three ways, and a manifest from one shape must serve all.
// - Results of one shape share a kernel, and others get a slice each. The slices are companions of the shared
//   kernel, and a run that uses slices notes the shared one.
// - Gradients come from one kernel unless an argument was broadcast. That kernel is always noted, and has for
//   companions its summing twin and a kernel for each gradient alone.
// - A reduction and the work after it are one kernel or two. A run notes all three.

#include "ops/fusion/program.h"

namespace kiln::ops::fusion {

inline constexpr std::string_view forward_kind = "fuse";
inline constexpr std::string_view backward_kind = "fuse.backward";
inline constexpr std::string_view summing_backward_kind = "fuse.backward.sum";

/// All that decides a program's kernels.
struct TypedProgram {
  const Program& program;
  const Typing& typing;
  Mask wide;

  TypedProgram slice(std::size_t result) const;
  /// The results that get a gradient when the `tracked` arguments require one.
  Mask differentiable(Mask tracked) const;
  /// Divides the wanted gradients among as few kernels as can hold them. It is empty if the arguments and the
  /// given gradients leave no room.
  std::vector<Mask> batches(Mask given, Mask wanted) const;

  /// The arguments, and the count of a reduction.
  launch::Signature argument_signature() const;
  launch::Signature forward_signature() const;
  launch::Signature backward_signature(Mask given, Mask wanted) const;
};

/// The arguments that require a gradient.
Mask tracked_among(List<Operand> arguments);

/// Notes the kernels that the call would have used, had its results had one shape.
void note_undivided(const Program& program, List<Operand> arguments, Mask wide);
/// Notes the backward kernels of the program and of its slices.
void note_backward(const TypedProgram& typed, Mask given, Mask wanted);

}  // namespace kiln::ops::fusion
