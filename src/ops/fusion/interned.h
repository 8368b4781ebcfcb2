#pragma once

#include "launch/interned.h"

namespace kiln::ops {
using kiln::digest_of;
using kiln::interned;
}  // namespace kiln::ops
