#pragma once

// Files from the Hugging Face hub, through the curl program, which honours the user's proxies and
// certificates.

#include <functional>
#include <string>

namespace kiln::resnet50 {

/// The path of a repository's file in the user's cache. If it is not there yet, it is downloaded from
/// `HF_ENDPOINT` or huggingface.co, and kept only if `check`, given the download's path, does not throw.
/// Throws std::runtime_error.
std::string hub_file(const std::string& repository, const std::string& name,
                     const std::function<void(const std::string&)>& check);

}  // namespace kiln::resnet50
