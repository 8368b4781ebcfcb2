#pragma once

// Writing the manifest of a run.

#include <atomic>

#include "jit/variant.h"
#include "launch/definition.h"
#include "launch/warm/dry_run.h"

namespace kiln::launch {

/// True until `KILN_RECORD` has been found empty, so that a run that does not record pays one load.
extern std::atomic<bool> may_be_noting;

/// Exact once any use has been recorded.
inline bool is_noting() {
  return may_be_noting.load(std::memory_order_relaxed) || DryRun::active() != nullptr;
}

void add_use(const Definition& definition, const Signature& signature, const jit::Variant& variant);

/// Adds the operation to the manifest, if one is being recorded, with the variant unless that is the general
/// one.
inline void note_use(const Definition& definition, const Signature& signature,
                     const jit::Variant& variant = {}) {
  if (is_noting()) add_use(definition, signature, variant);
}

/// Adds a line with `hint` in the variant's place, for the recorded use of the definition whose first
/// argument has that dtype. There is no end to the sizes that a run can meet, so only its first hints are
/// kept.
void note_hint(const Definition& definition, DType dtype, const std::string& hint);

}  // namespace kiln::launch
