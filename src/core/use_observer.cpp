#include "core/use_observer.h"

#include <utility>

#include "core/capture.h"

namespace kiln {
namespace {

constinit thread_local UseObserver* innermost_observer = nullptr;

}  // namespace

UseObserver::UseObserver() : outer_(std::exchange(innermost_observer, this)), capture_(Capture::of_thread()) {
  ++backend::captures_running;
}

UseObserver::~UseObserver() {
  --backend::captures_running;
  innermost_observer = outer_;
}

UseObserver* UseObserver::find() {
  UseObserver* observer = innermost_observer;
  return observer != nullptr && observer->capture_ == Capture::of_thread() ? observer : nullptr;
}

}  // namespace kiln
