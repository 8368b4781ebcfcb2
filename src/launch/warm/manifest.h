#pragma once

// The text of manifests; docs/formats.md gives the grammar.

#include <set>
#include <string>
#include <string_view>

#include "launch/signature.h"

namespace kiln::launch {

/// One line: an operation that a run used.
struct ManifestEntry {
  /// A registered definition's full name or, with `text`, the kind of one that is made at run time.
  std::string name;
  std::string text;
  Signature signature;
  /// A specialisation that the run met, if any. Only a hint: a release that lacks it ignores it.
  std::string variant;
};

/// `add(float32, float32) -> float32 @ contiguous ddd`, or `fuse "TEXT"(float32) -> float32`.
std::string to_string(const ManifestEntry& entry);
/// Throws `kiln::Error`, saying what was expected.
ManifestEntry parse_manifest_entry(std::string_view line);

/// A set of lines, so that merging two is a union.
class Manifest {
 public:
  /// Takes CRLF, a byte-order mark, blank lines, repeats and any order. Throws `kiln::Error` with `name` and
  /// the line's number.
  void add_text(std::string_view text, std::string_view name);
  /// False if it was there already.
  bool add(const ManifestEntry& entry) { return lines_.insert(to_string(entry)).second; }

  /// Sorted, each as `to_string` writes it.
  const std::set<std::string>& lines() const { return lines_; }
  /// The version line, the comments that were read, then the lines.
  std::string text() const;
  void drop_comments() { comments_.clear(); }

 private:
  void add_line(std::string_view line);

  std::set<std::string> lines_;
  std::set<std::string> comments_;
};

}  // namespace kiln::launch
