// kiln-cache: builds bundles, and looks after the disk cache.

#include <CLI/CLI.hpp>
#include <iostream>

#include "cli/commands.h"

namespace {

int run(int argc, char** argv) {
  namespace cli = kiln::cli;
  CLI::App app("Builds bundles of kernels, and looks after kiln's disk cache.", "kiln-cache");
  app.set_version_flag("--version", "kiln-cache " KILN_VERSION);
  app.require_subcommand(0, 1);

  cli::BuildArguments arguments;
  CLI::App* build =
      app.add_subcommand("build", "Compile the kernels of models or manifests into a bundle; needs no GPU");
  build->add_option("inputs", arguments.inputs, "Exported models (.pt2), manifests, or older bundles")
      ->required();
  build
      ->add_option("-t,--target", arguments.targets,
                   "Such as sm_80,sm_90,x86-64-v3; the default, host, is this CPU")
      ->delimiter(',')
      ->allow_extra_args(false);
  build->add_option("-o,--output", arguments.output, "The bundle to write")->required();
  build->add_option("--dtype", arguments.dtype, "The dtype that the models will be loaded with")
      ->check(CLI::IsMember({"float16", "bfloat16", "float32", "float64"}));
  build->add_option("--weights", arguments.weights, "The same for their weights")
      ->check(CLI::IsMember({"int8"}));
  build->add_option("-j,--jobs", arguments.jobs, "Compiles at once; the default is one on each core")
      ->check(CLI::Range(1, 1024));
  build->add_flag("-q,--quiet", arguments.quiet, "Show no progress");

  std::string word;
  std::vector<std::string> bundles;
  CLI::App* info =
      app.add_subcommand("info", "The cache's place and size; the devices, compilers and libraries");
  CLI::App* list =
      app.add_subcommand("list", "The kernels in the cache, most recently used first, or in a bundle");
  list->add_option("bundle", word, "A bundle to list instead");
  CLI::App* show = app.add_subcommand("show", "The source of a kernel in the cache");
  show->add_option("hash", word, "Its hash from list or KILN_LOG=jit, or the start of it")->required();
  CLI::App* manifest = app.add_subcommand("manifest", "The manifest that a bundle holds");
  manifest->add_option("bundle", word, "The bundle")->required();
  CLI::App* verify =
      app.add_subcommand("verify", "Check every entry of the cache, or bundles; changes nothing");
  verify->add_option("bundles", bundles, "Bundles to check instead");
  CLI::App* prune = app.add_subcommand("prune", "Remove damaged entries, then the least recently used");
  prune->add_option("-s,--size,size", word, "What may be left, such as 100M; the default is KILN_CACHE_SIZE");
  CLI::App* clear = app.add_subcommand("clear", "Remove all of kiln's entries, and nothing else");

  CLI11_PARSE(app, argc, argv);
  if (*build) return cli::build(arguments);
  if (*info) return cli::info();
  if (*list) return word.empty() ? cli::list_cache() : cli::list_bundle(word);
  if (*show) return cli::show(word);
  if (*manifest) return cli::show_manifest(word);
  if (*verify) return bundles.empty() ? cli::verify_cache() : cli::verify_bundles(bundles);
  if (*prune) return cli::prune(word);
  if (*clear) return cli::prune("0");
  std::cerr << app.help();
  return 2;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "kiln-cache: " << error.what() << '\n';
    return 1;
  }
}
