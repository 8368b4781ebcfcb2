// The files of modules and of training runs; docs/nn.md describes the latter.

#include "kiln/checkpoint.h"

#include "backends/capture_stream.h"
#include "io/formats.h"
#include "io/zip.h"
#include "kiln/creation.h"
#include "nn/state.h"

namespace kiln::nn {
namespace {

constexpr std::int64_t format_version = 1;
constexpr std::string_view rng_name = "rng_state";
constexpr std::string_view model_prefix = "model.";
constexpr std::string_view optimizer_prefix = "optimizer.";
constexpr std::string_view extra_prefix = "extra.";
constexpr std::string_view no_replay = "a replay touches no file";

void add_part(std::vector<NamedTensors::Item>& items, std::string_view prefix, const NamedTensors& part) {
  for (const auto& [name, tensor] : part) items.emplace_back(std::string(prefix) + name, tensor);
}

NamedTensors part_of(const NamedTensors& whole, std::string_view prefix) {
  std::vector<NamedTensors::Item> items;
  for (const auto& [name, tensor] : whole) {
    if (name.starts_with(prefix)) items.emplace_back(name.substr(prefix.size()), tensor);
  }
  return NamedTensors(std::move(items));
}

/// The whole file is read before anything changes, and to the CPU, where memory is least scarce.
NamedTensors read_file(OpName op, const std::string& path) {
  backend::refuse_capture(op, no_replay);
  const io::Input input(path);
  const LoadOptions on_host{.device = Device()};
  return io::ZipArchive::is_one(input) ? io::read_npz(input, on_host) : io::read_safetensors(input, on_host);
}

std::string quoted(const std::string& path) { return fmt::format("'{}'", path); }

RngState rng_of(OpName op, const std::string& path, const NamedTensors& file) {
  if (!file.contains(rng_name) || file[rng_name].shape() != Dims{2} || file[rng_name].dtype() != int64)
    fail(op, "{} is not a checkpoint: it has no two int64 named '{}'", quoted(path), rng_name);
  const std::int64_t* words = file[rng_name].data_ptr<std::int64_t>();
  return {static_cast<std::uint64_t>(words[0]), static_cast<std::uint64_t>(words[1])};
}

}  // namespace

void Module::save(const std::string& path) const {
  backend::refuse_capture("save", no_replay);
  // Hugging Face's libraries refuse a file that does not say whose layouts it has.
  io::write_safetensors(state_dict(), path, {{"format", "pt"}});
}

IncompatibleKeys Module::load(const std::string& path, const LoadStateOptions& options) {
  constexpr OpName op = "load";
  NamedTensors state = read_file(op, path);
  if (state.contains(version_name) && state.contains(rng_name) &&
      state.contains(fmt::format("{}{}", optimizer_prefix, version_name))) {
    check_version(op, quoted(path), "a checkpoint", state, format_version);
    state = part_of(state, model_prefix);
  }
  return ModuleLoad(op, quoted(path), *this, state, options.strict).run();
}

void save_checkpoint(const std::string& path, const Module& model, const optim::Optimizer& optimizer,
                     const NamedTensors& extra) {
  backend::refuse_capture("save_checkpoint", no_replay);
  const RngState rng = get_rng_state();
  const std::uint64_t words[] = {rng.seed, rng.offset};
  std::vector<NamedTensors::Item> items;
  items.emplace_back(version_name, version_tensor(format_version));
  items.emplace_back(rng_name, tensor(words, 2, int64, {.device = Device()}));
  add_part(items, model_prefix, model.state_dict());
  add_part(items, optimizer_prefix, optimizer.state_dict());
  add_part(items, extra_prefix, extra);
  io::write_safetensors(NamedTensors(std::move(items)), path, {});
}

NamedTensors load_checkpoint(const std::string& path, Module& model, optim::Optimizer& optimizer) {
  constexpr OpName op = "load_checkpoint";
  const NamedTensors file = read_file(op, path);
  check_version(op, quoted(path), "a checkpoint", file, format_version);
  const RngState rng = rng_of(op, path, file);
  const ModuleLoad model_load(op, quoted(path), model, part_of(file, model_prefix), true);
  // The last step that can refuse.
  try {
    optimizer.load_state_dict(part_of(file, optimizer_prefix));
  } catch (const Error& error) {
    fail(op, "the optimizer's part of {}: {}", quoted(path), error.what());
  }
  model_load.run();
  set_rng_state(rng);
  return part_of(file, extra_prefix);
}

}  // namespace kiln::nn
