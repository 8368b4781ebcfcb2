#include "model/loading.h"

#include <algorithm>

#include "kiln/autograd.h"
#include "kiln/error.h"
#include "model/weights.h"

namespace kiln::model {
namespace {

constexpr std::size_t max_name_parts = 64;

/// Gives damage the file's name.
template <class Read>
auto reading(const io::Input& input, const Read& read) {
  try {
    return read();
  } catch (const Damage& damage) {
    input.refuse(fmt::format("damaged: {}", damage.what()));
  } catch (const std::bad_alloc&) {
    throw OutOfMemoryError("load: there is not enough memory to read the model");
  }
}

void refuse_what_is_missing(const io::Input& input, const Program& program) {
  if (program.missing.empty()) return;
  std::string list;
  for (const std::string& each : program.missing) list += "\n  " + io::printable(each);
  input.refuse(
      fmt::format("kiln cannot run this model, because it lacks:{}\nIf they are ATen's, export "
                  "program.run_decompositions(), which replaces most operators by simpler ones.",
                  list));
}

void check_model_options(const ModelOptions& options) {
  if (options.dtype && !is_floating_point(*options.dtype))
    fail("load_model", "a model's dtype must be floating-point, got {}", *options.dtype);
  if (options.weights) {
    if (*options.weights != int8)
      fail("load_model", "weights can only be int8, got {}; a floating-point type goes in dtype",
           *options.weights);
    refuse_float64("load_model", options.dtype);
  }
}

/// Each part of a name becomes a module inside the one before it.
void check_state_names(const Program& program) {
  for (const State& state : program.state) {
    const std::string& name = state.spec.name;
    if (state.kind == State::Kind::constant) continue;
    if (static_cast<std::size_t>(std::count(name.begin(), name.end(), '.')) >= max_name_parts)
      throw Damage(fmt::format("the name {} has more than {} parts", io::excerpt(name), max_name_parts));
  }
}

}  // namespace

LoadedProgram load_program(const io::Input& input, const ModelOptions& options, Device device) {
  check_model_options(options);
  const NoGradGuard no_grad;
  return reading(input, [&] {
    Archive archive(input);
    LoadedProgram loaded;
    const auto parse = [&] { loaded.exported = read_program(archive); };
    // Weights that are copied pass through memory one at a time instead.
    const bool stays_mapped = device.is_cpu() && !options.dtype && !options.weights;
    stays_mapped ? archive.verify_weights_during(parse) : parse();
    refuse_what_is_missing(input, loaded.exported.program);
    loaded.state = read_state(archive, loaded.exported.program, options, device);
    check_state_names(loaded.exported.program);
    // Only the loader has had their addresses.
    for (const Tensor& tensor : loaded.state) impl(tensor).storage->set_exposed(false);
    return loaded;
  });
}

Program inspect_program(const io::Input& input) {
  return reading(input, [&] { return read_program(Archive(input)).program; });
}

void refuse_float64(OpName op, std::optional<DType> dtype) {
  if (dtype == float64) fail(op, "int8 weights multiply float32, float16 and bfloat16, and not float64");
}

}  // namespace kiln::model
