#pragma once

#include <span>
#include <string_view>

namespace kiln::jit {

struct TemplateFile {
  /// Relative to templates/: "cuda/map_tiled.cu".
  std::string_view path;
  std::string_view text;
};

/// The files of templates/, which the build embeds.
std::span<const TemplateFile> template_files();

}  // namespace kiln::jit
