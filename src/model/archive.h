#pragma once

// The container that `torch.export.save` writes: a ZIP archive with one top folder.

#include <functional>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "io/zip.h"

namespace kiln::model {

using Json = nlohmann::json;

class Archive {
 public:
  /// Refuses a file of another kind, and says how to make the right one.
  explicit Archive(const io::Input& input);

  /// "model", unless the file was packaged under another name.
  const std::string& model_name() const { return model_name_; }

  // Names are relative to the top folder.

  bool contains(const std::string& name) const { return entries_.contains(name); }
  std::uint64_t size_of(const std::string& name) const { return entry(name).size; }
  /// Refuses more than 128 MiB of text, 4 million values or 200 levels.
  Json read_json(const std::string& name) const;
  /// An entry's checked bytes on the CPU, mapped where they lie in a file uncompressed and aligned.
  Tensor read_bytes(const std::string& name) const;

  /// Calls `work`, which may read the archive, while other threads verify the weights that can be mapped.
  /// That brings them all into memory. What is damaged is reported when it is read.
  void verify_weights_during(const std::function<void()>& work);

  /// Throws "load: PATH: problem; and the Python that makes a file which kiln reads".
  [[noreturn]] void refuse_with_advice(std::string_view problem) const;

 private:
  const io::ZipEntry& entry(const std::string& name) const;
  void find_model();
  /// Null unless the entry lies in a file uncompressed and aligned.
  char* mapped(const io::ZipEntry& entry) const;

  const io::Input& input_;
  io::ZipArchive zip_;
  std::shared_ptr<char> mapping_;
  std::unordered_map<std::string, const io::ZipEntry*> entries_;
  std::string model_name_;
  std::unordered_set<const io::ZipEntry*> verified_;
};

}  // namespace kiln::model
