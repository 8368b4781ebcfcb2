#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

#include "support/testing.h"

namespace kiln::test {

/// A fixture: a folder of its own for each test, with a name that needs quoting.
class ScratchFolder {
 public:
  ScratchFolder() { REQUIRE(mkdtemp(folder_.data()) != nullptr); }
  ~ScratchFolder() { std::filesystem::remove_all(folder_); }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  std::string path(const std::string& name) const { return folder_ + "/" + name; }
  std::ptrdiff_t file_count() const {
    return std::distance(std::filesystem::directory_iterator(folder_), {});
  }

  std::string contents(const std::string& name) const {
    std::ifstream file(path(name), std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }

 private:
  std::string folder_ = std::filesystem::temp_directory_path() / "kiln's test XXXXXX";
};

}  // namespace kiln::test
