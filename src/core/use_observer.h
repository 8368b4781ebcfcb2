#pragma once

#include "core/tensor_impl.h"

namespace kiln {

class Capture;

/// Hears of the tensors that this thread uses and makes while it lives. It is told on the path that tells a
/// capture, so operations pay nothing for it otherwise.
class UseObserver {
 public:
  UseObserver(const UseObserver&) = delete;
  UseObserver& operator=(const UseObserver&) = delete;

  /// This thread's innermost, or null. It does not hear of a capture that began after it.
  static UseObserver* active() { return backend::any_capture() ? find() : nullptr; }

  virtual void note_read(const TensorImpl& tensor) = 0;
  virtual void note_made(const Storage& storage) = 0;

 protected:
  UseObserver();
  ~UseObserver();

 private:
  static UseObserver* find();

  UseObserver* outer_;
  const Capture* capture_;
};

}  // namespace kiln
