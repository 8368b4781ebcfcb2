#pragma once

// Each header in this folder declares what one template takes besides its tables and numbers. The host and
// the kernel both compile it, so it may include only this file. Every field is 8 bytes wide, flags too.

#ifdef KILN_KERNEL

namespace kiln::templates {}
using namespace kiln::templates;

// The kernel's one parameter, as `Call::run_template` lays it out.
struct ContextFirst {
  Context context;
};
template <class Own>
struct WithContext : ContextFirst, Own {};

#else

#include <cstdint>

namespace kiln::templates {
using i64 = std::int64_t;
}  // namespace kiln::templates

#endif
