// What python_test.py calls through ctypes. Tensors cross as DLPack, and an error is printed and gives null
// or false.

#include <kiln/kiln.h>

#include <iostream>

namespace {

template <class Work>
auto guarded(Work work) -> decltype(work()) {
  try {
    return work();
  } catch (const kiln::Error& error) {
    std::cerr << error.what() << '\n';
    return {};
  }
}

}  // namespace

extern "C" {

/// `name` is null for a file of one tensor.
DLManagedTensor* load_tensor(const char* path, const char* name) {
  return guarded(
      [&] { return kiln::to_dlpack(name == nullptr ? kiln::load(path) : kiln::load_tensors(path)[name]); });
}

bool save_tensor(DLManagedTensor* tensor, const char* path) {
  return guarded([&] {
    kiln::save(kiln::from_dlpack(tensor), path);
    return true;
  });
}

bool copy_safetensors(const char* from, const char* to) {
  return guarded([&] {
    kiln::save(kiln::load_safetensors(from), to, {.metadata = kiln::load_safetensors_metadata(from)});
    return true;
  });
}

DLManagedTensor* negate_in_place(DLManagedTensor* tensor) {
  return guarded([&] { return kiln::to_dlpack(kiln::from_dlpack(tensor).neg_()); });
}
}
