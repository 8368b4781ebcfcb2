#pragma once

// The commands of kiln-cache. Each returns the exit status, or throws what should be reported.

#include <string>
#include <vector>

namespace kiln::cli {

struct BuildArguments {
  std::vector<std::string> inputs;
  std::vector<std::string> targets{"host"};
  std::string output;
  std::string dtype;
  std::string weights;
  int jobs = 0;
  bool quiet = false;
};

int build(const BuildArguments& arguments);
int list_bundle(const std::string& path);
int show_manifest(const std::string& path);
int verify_bundles(const std::vector<std::string>& paths);

int info();

int list_cache();
/// `hash` is a prefix of one.
int show(const std::string& hash);
int verify_cache();
/// An empty size stands for the cache's bound.
int prune(const std::string& size);

}  // namespace kiln::cli
