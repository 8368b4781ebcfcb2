#pragma once

// The sizes of convolutions and matrix products, which a manifest keeps so that a GPU's libraries can plan
// them before the first request. They stand where a variant does, so a release that lacks them ignores them.

#include "backends/convolution.h"
#include "backends/gemm.h"
#include "launch/definition.h"
#include "launch/warm/manifest.h"

namespace kiln::launch {

/// While a manifest is being recorded, on any device, and after the definition's use has been noted.
void note_shape(const Definition& definition, backend::Convolution convolution);
void note_shape(const Definition& definition, const backend::Gemm& gemm, bool has_bias);

/// Has the libraries run each of the manifest's shapes once, on scratch memory, and waits. Planning alone
/// would leave their code to be loaded by the first request. A shape that makes no sense or does not fit is
/// skipped.
void rehearse_shapes(const Manifest& manifest, Device gpu);

}  // namespace kiln::launch
