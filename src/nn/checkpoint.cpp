// The files of modules and of training runs; docs/checkpoints.md describes the latter.

#include "kiln/checkpoint.h"

#include <algorithm>
#include <set>

#include "backends/capture_stream.h"
#include "io/formats.h"
#include "io/zip.h"
#include "kiln/creation.h"
#include "nn/state.h"

namespace kiln::nn {
namespace {

/// Version 1 has the parts "model" and "optimizer". Any others make it version 2, which lists them, since a
/// reader of version 1 would pass over them in silence.
constexpr std::int64_t newest_checkpoint_version = 2;
constexpr std::string_view rng_name = "rng_state";
constexpr std::string_view list_part = "parts";
constexpr std::string_view extra_part = "extra";
constexpr std::string_view no_replay = "a replay touches no file";

using PartNames = std::set<std::string>;

PartNames names_in_version_1() { return {"model", "optimizer"}; }

PartNames checked_names(OpName op, const CheckpointParts& parts) {
  PartNames names;
  for (const CheckpointPart& part : parts) {
    const std::string& name = part.name();
    if (name.empty() || name.find('.') != std::string::npos || name == list_part || name == extra_part)
      fail(op, "a part's name has no dot, and is not empty, 'parts' or 'extra'; got {}", io::excerpt(name));
    if (!names.insert(name).second) fail(op, "two parts are named {}", io::excerpt(name));
  }
  return names;
}

void add_part(std::vector<NamedTensors::Item>& items, std::string_view part, const NamedTensors& state) {
  for (const auto& [name, tensor] : state) items.emplace_back(fmt::format("{}.{}", part, name), tensor);
}

/// The whole file is read before anything changes, and to the CPU, where memory is least scarce.
NamedTensors read_file(OpName op, const std::string& path) {
  backend::refuse_capture(op, no_replay);
  const io::Input input(path);
  const LoadOptions on_host{.device = Device()};
  return io::ZipArchive::is_one(input) ? io::read_npz(input, on_host) : io::read_safetensors(input, on_host);
}

std::string quoted(const std::string& path) { return fmt::format("'{}'", path); }

NamedTensors state_under(const NamedTensors& whole, std::string_view prefix) {
  std::vector<NamedTensors::Item> items;
  for (const auto& [name, tensor] : whole) {
    if (name.starts_with(prefix)) items.emplace_back(name.substr(prefix.size()), tensor);
  }
  return NamedTensors(std::move(items));
}

NamedTensors copy_to_host(const NamedTensors& state) {
  NamedTensors copy;
  for (const auto& [name, tensor] : state)
    copy.insert_or_assign(name, tensor.detach().to({.device = Device(), .copy = true}));
  return copy;
}

}  // namespace

/// A file that has been found to be a checkpoint.
class CheckpointFile {
 public:
  CheckpointFile(OpName op, const std::string& path, NamedTensors tensors)
      : op_(op), subject_(quoted(path)), tensors_(std::move(tensors)) {
    const Tensor version = tensors_.contains(version_name) ? tensors_[version_name] : Tensor();
    const bool is_first = version.defined() && version.numel() == 1 && version.item<double>() == 1;
    check_version(op, subject_, "a checkpoint", tensors_, is_first ? 1 : newest_checkpoint_version);
    if (!tensors_.contains(rng_name) || tensors_[rng_name].shape() != Dims{2} ||
        tensors_[rng_name].dtype() != int64)
      fail(op, "{} is not a checkpoint: it has no two int64 named '{}'", subject_, rng_name);
    if (is_first) {
      names_ = names_in_version_1();
      return;
    }
    for (const auto& item : under(list_part)) names_.insert(item.first);
    if (names_.empty()) fail(op, "{} is damaged: it has format version 2, but lists no parts", subject_);
  }

  static void write(OpName op, const std::string& path, const CheckpointParts& parts,
                    const NamedTensors& extra) {
    backend::refuse_capture(op, no_replay);
    if (parts.empty()) fail(op, "the list of parts is empty");
    const bool is_first = checked_names(op, parts) == names_in_version_1();
    const RngState rng = get_rng_state();
    const std::uint64_t words[] = {rng.seed, rng.offset};
    std::vector<NamedTensors::Item> items;
    items.emplace_back(version_name, version_tensor(is_first ? 1 : newest_checkpoint_version));
    items.emplace_back(rng_name, tensor(words, 2, int64, {.device = Device()}));
    for (const CheckpointPart& part : parts) {
      add_part(items, part.name_, part.save_());
      if (!is_first) add_part(items, list_part, {{part.name_, version_tensor(1)}});
    }
    add_part(items, extra_part, extra);
    io::write_safetensors(NamedTensors(std::move(items)), path, {});
  }

  NamedTensors part(const std::string& name) const {
    if (name != extra_part && !names_.contains(name)) {
      std::string present;
      for (const std::string& each : names_) present += (present.empty() ? "" : ", ") + io::excerpt(each);
      fail(op_, "{} has no part named {}, so nothing was loaded; its parts are {}", subject_,
           io::excerpt(name), present);
    }
    return under(name);
  }

  void restore(const CheckpointParts& parts, const LoadCheckpointOptions& options) const {
    const PartNames wanted = checked_names(op_, parts);
    for (const std::string& name : names_) {
      if (options.ignore_other_parts || wanted.contains(name)) continue;
      fail(op_,
           "{} has a part named {}, which was not asked for, so nothing was loaded; list it, or set "
           "ignore_other_parts",
           subject_, io::excerpt(name));
    }
    std::vector<ModuleLoad> modules;
    std::vector<Load> others;
    for (const CheckpointPart& each : parts) {
      if (!each.load_) fail(op_, "the part {} is const, so it can only be saved", io::excerpt(each.name_));
      if (each.module_ != nullptr) {
        modules.emplace_back(op_, subject_of(each), *each.module_, part(each.name_), true);
      } else {
        others.insert(each.is_optimizer_ ? others.end() : others.begin(), {&each, part(each.name_)});
      }
    }
    // The last step that can refuse.
    load_all_or_none(others);
    for (const ModuleLoad& module : modules) module.run();
    const std::int64_t* words = tensors_[rng_name].data_ptr<std::int64_t>();
    set_rng_state({static_cast<std::uint64_t>(words[0]), static_cast<std::uint64_t>(words[1])});
  }

 private:
  struct Load {
    const CheckpointPart* part;
    NamedTensors state;
  };

  NamedTensors under(std::string_view part) const { return state_under(tensors_, fmt::format("{}.", part)); }

  std::string subject_of(const CheckpointPart& part) const {
    return fmt::format("the part {} of {}", io::excerpt(part.name_), subject_);
  }

  /// A refusal is undone from copies. An optimizer that refuses has changed nothing, so the last, whose state
  /// is as large as several models, needs none.
  void load_all_or_none(const std::vector<Load>& loads) const {
    std::vector<Load> undoing;
    for (const Load& load : loads) {
      if (&load != &loads.back() || !load.part->is_optimizer_)
        undoing.push_back({load.part, copy_to_host(load.part->save_())});
    }
    std::size_t begun = 0;
    const auto undo = [&] {
      for (std::size_t i = 0; i < std::min(begun, undoing.size()); ++i)
        undoing[i].part->load_(undoing[i].state);
    };
    try {
      for (const Load& load : loads) {
        ++begun;
        load.part->load_(load.state);
      }
    } catch (const Error& error) {
      undo();
      fail(op_, "{}: {}", subject_of(*loads[begun - 1].part), error.what());
    } catch (...) {
      undo();
      throw;
    }
  }

  OpName op_;
  std::string subject_;
  NamedTensors tensors_;
  PartNames names_;
};

void Module::save(const std::string& path) const {
  backend::refuse_capture("save", no_replay);
  // Hugging Face's libraries refuse a file that does not say whose layouts it has.
  io::write_safetensors(state_dict(), path, {{"format", "pt"}});
}

IncompatibleKeys Module::load(const std::string& path, const LoadStateOptions& options) {
  constexpr OpName op = "load";
  NamedTensors state = read_file(op, path);
  if (state.contains(version_name) && state.contains(rng_name) &&
      (state.contains("optimizer.format_version") || !state_under(state, "parts.").empty()))
    state = CheckpointFile(op, path, state).part("model");
  return ModuleLoad(op, quoted(path), *this, state, options.strict).run();
}

void save_checkpoint(const std::string& path, const CheckpointParts& parts, const NamedTensors& extra) {
  CheckpointFile::write("save_checkpoint", path, parts, extra);
}

NamedTensors load_checkpoint(const std::string& path, const CheckpointParts& parts,
                             const LoadCheckpointOptions& options) {
  constexpr OpName op = "load_checkpoint";
  const CheckpointFile file(op, path, read_file(op, path));
  file.restore(parts, options);
  return file.part(std::string(extra_part));
}

void save_checkpoint(const std::string& path, const Module& model, const optim::Optimizer& optimizer,
                     const NamedTensors& extra) {
  save_checkpoint(path, {{"model", model}, {"optimizer", optimizer}}, extra);
}

NamedTensors load_checkpoint(const std::string& path, Module& model, optim::Optimizer& optimizer) {
  return load_checkpoint(path, {{"model", model}, {"optimizer", optimizer}});
}

NamedTensors read_checkpoint(const std::string& path, const std::string& part) {
  constexpr OpName op = "read_checkpoint";
  return CheckpointFile(op, path, read_file(op, path)).part(part);
}

}  // namespace kiln::nn
