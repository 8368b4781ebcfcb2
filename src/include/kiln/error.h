#pragma once

#include <stdexcept>

#include "kiln/api.h"

namespace kiln {

/// What kiln throws. The message starts with the operation and shows the values received.
class KILN_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A device, or the ceiling set for it, has no room. Freeing tensors and trying again is safe.
class KILN_API OutOfMemoryError : public Error {
 public:
  using Error::Error;
};

}  // namespace kiln
