#pragma once

// Finding NVIDIA's libraries at run time. They are never closed.

#include <string>
#include <vector>

namespace kiln::jit {

struct SharedLibrary {
  void* handle = nullptr;
  std::string path;

  /// Null if the library lacks it.
  void* find(const char* symbol) const;
  /// Throws `std::runtime_error` if the library lacks it.
  void* require(const char* symbol) const;
};

/// Opens the first of `names`, such as "libnvrtc.so.13", that is on the loader's path, in the toolkit, beside
/// the headers that kiln was built with, or in pip's nvidia/ folders. `KILN_CUDA_LIBRARY_PATH` replaces all
/// of those places. Throws `std::runtime_error`, saying where it looked.
SharedLibrary open_nvidia_library(const std::vector<std::string>& names);

/// The paths that match a shell pattern, sorted. `folder` is taken literally.
std::vector<std::string> matching_paths(const std::string& folder, const std::string& pattern);

/// The major version of CUDA whose libraries to try first: the driver's once it is open, else the headers'.
int preferred_cuda_major();
void set_preferred_cuda_major(int major);

/// Throws `std::runtime_error` if the NVRTC that kiln finds makes code that the open driver cannot load.
void check_nvrtc_suits_driver();

}  // namespace kiln::jit

/// The name that a function has in the library, after the header's macros have added a version to it.
#define KILN_SYMBOL_NAME(function) KILN_SYMBOL_TEXT(function)
#define KILN_SYMBOL_TEXT(function) #function
