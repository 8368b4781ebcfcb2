// `build_bundle` stands above the models, since it takes them as inputs.

#include <filesystem>
#include <fstream>

#include "backends/errors.h"
#include "core/errors.h"
#include "kiln/graph.h"
#include "launch/warm/bundle.h"
#include "model/survey.h"

namespace kiln {
namespace {

bool is_model_file(const std::string& path) {
  if (path.ends_with(".pt2")) return true;
  // A pipe can be read only once, and only a manifest can come through one.
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return false;
  std::string start(4, '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), 4);
  return start == "PK\3\4";
}

}  // namespace

void build_bundle(const std::vector<std::string>& inputs, std::string_view output,
                  const BundleOptions& options) {
  constexpr OpName op = "build_bundle";
  if (options.jobs < 0) fail(op, "expected a number of jobs that is not negative, got {}", options.jobs);
  if (is_capturing()) fail(op, "cannot be captured in a Graph");
  const std::string path(output);
  if (is_model_file(path)) fail(op, "the output '{}' is a model's name; give the bundle another", path);
  backend::with_kiln_errors([&] {
    launch::Notebook notebook;
    bool has_model = false;
    for (const std::string& input : inputs) {
      if (is_model_file(input)) {
        has_model = true;
        model::survey_model(io::Input(input), {.dtype = options.dtype, .weights = options.weights}, notebook);
      } else {
        launch::add_manifest_file(notebook.manifest, input);
      }
    }
    if (!has_model && (options.dtype || options.weights))
      fail(op, "a dtype and weights are for a model, and no input is one; a manifest has its own dtypes");
    if (notebook.manifest.lines().empty())
      fail(op, "the inputs name no operation; record a run with KILN_RECORD");
    notebook.manifest.drop_comments();
    launch::write_bundle(notebook.manifest, path, options);
  });
}

}  // namespace kiln
