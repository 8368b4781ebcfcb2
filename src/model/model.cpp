#include "kiln/model.h"

#include <algorithm>
#include <unordered_map>

#include "autograd/history.h"
#include "core/tensor_impl.h"
#include "core/use_observer.h"
#include "kiln/autograd.h"
#include "model/interpreter.h"
#include "model/loading.h"
#include "model/precision.h"
#include "model/schedules.h"
#include "nn/members.h"
#include "nn/state.h"

namespace kiln {

struct ModelAccess {
  static Model make() { return {}; }
};

namespace model {
namespace {

[[noreturn]] void refuse_gradients(OpName op, std::string_view advice) {
  fail(op, "a model with int8 weights is for inference and gives no gradients; {}", advice);
}

}  // namespace

/// What a `Model` is beyond a module. The module's members own it.
class Instance final : public nn::ConversionRules {
 public:
  static Model load(const io::Input& input, const ModelOptions& options) {
    const NoGradGuard no_grad;
    const Device device = options.device ? *options.device : default_device();
    LoadedProgram loaded = load_program(input, options, device);
    auto instance = std::make_unique<Instance>(std::move(loaded.exported), device);
    Model model = ModelAccess::make();
    instance->register_state(model, loaded.state);
    model.train(instance->program().is_training);
    for (nn::Module* each : model.modules())
      nn::ModuleAccess::members(*each).mode_witness = io::printable(instance->program().mode_witness);
    nn::ModuleAccess::members(model).rules = std::move(instance);
    return model;
  }

  static Instance& of(const Model& model) {
    return static_cast<Instance&>(*nn::ModuleAccess::members(model).rules);
  }

  Instance(ExportedProgram exported, Device device) : exported_(std::move(exported)), device_(device) {}

  const Program& program() const { return exported_.program; }
  Device device() const { return device_; }
  bool changes_buffers() const {
    return std::any_of(program().state.begin(), program().state.end(),
                       [&](const State& state) { return program().slots[state.slot].is_written; });
  }

  std::vector<Tensor> run(TensorList inputs) const {
    exported_.input_check.run(program(), inputs, device_);
    for (std::size_t i = 0; i < state_.size(); ++i) {
      if (impl(*state_[i], "forward").device == device_) continue;
      fail("forward", "the model is on {}, but its {} is on {}; move the whole model with to()", device_,
           io::excerpt(program().state[i].spec.name), state_[i]->device());
    }
    if (program().has_int8_weights && is_grad_enabled()) return run_without_gradients(inputs);
    // An activation checkpoint must hear of each write beforehand, and a schedule announces none.
    const bool is_scheduled =
        Schedules::are_wanted() && !(UseObserver::active() != nullptr && changes_buffers());
    const std::shared_ptr<Schedules> schedules = is_scheduled ? current_schedules() : nullptr;
    return run_program(program(), state_, inputs, device_, schedules.get());
  }

  void share_weights(const nn::Module& other) {
    const NamedTensors theirs(nn::persistent_tensors(other));
    nn::StateCheck check(theirs);
    std::vector<std::pair<Tensor*, Tensor>> shared;
    for (std::size_t i = 0; i < state_.size(); ++i) {
      const State& own = program().state[i];
      if (own.kind == State::Kind::parameter || own.kind == State::Kind::persistent_buffer)
        shared.emplace_back(state_[i], check.take(own.spec.name, own.spec.sizes, true));
    }
    check.refuse_misfit("share_weights", "the other module", "this model");
    for (const auto& [own, tensor] : shared) {
      if (tensor.device() != device_)
        fail("share_weights", "this model is on {}, and the other on {}", device_, tensor.device());
    }
    for (const auto& [own, tensor] : shared) *own = tensor;
  }

  std::vector<Tensor> constants() const override { return {constants_.begin(), constants_.end()}; }

  void choose_dtypes(DType dtype, Choices& choices) const override {
    if (program().has_int8_weights) refuse_float64("to", dtype);
    const std::vector<std::optional<DType>> dtypes = slot_dtypes(program(), dtype);
    for (std::size_t i = 0; i < state_.size(); ++i) {
      const DType chosen = dtypes[program().state[i].slot].value_or(program().state[i].spec.dtype);
      // Of a tied weight's names, the one that a product reads decides.
      if (const auto [place, is_new] = choices.emplace(&impl(*state_[i]), chosen); chosen == dtype)
        place->second = dtype;
    }
  }

  void follow(const ToOptions& options) override {
    schedules_ = nullptr;
    if (options.device) device_ = *options.device;
    if (options.dtype) set_precision(exported_.program, options.dtype);
  }

 private:
  /// The parameters that are left must not get a part of their gradient in silence, so backward throws.
  std::vector<Tensor> run_without_gradients(TensorList inputs) const {
    if (autograd::tracks_any(inputs))
      refuse_gradients("forward", "an input requires grad, so detach it or call under a NoGradGuard");
    std::vector<Tensor> outputs;
    {
      const NoGradGuard no_grad;
      outputs = run(inputs);
    }
    const auto tracked =
        std::find_if(state_.begin(), state_.end(), [](const Tensor* each) { return each->requires_grad(); });
    if (tracked == state_.end()) return outputs;
    for (Tensor& output : outputs) output = output.detach();
    autograd::record("int8_model", {**tracked}, outputs, {}, [](const ops::Backward&) -> ops::Gradients {
      refuse_gradients("backward", "load it without them to train it, or detach its outputs");
    });
    return outputs;
  }

  std::shared_ptr<Schedules> current_schedules() const {
    const std::lock_guard lock(mutex_);
    if (!schedules_ || !schedules_->is_current(state_)) {
      // The old constants go before the new ones come.
      schedules_ = nullptr;
      schedules_ = std::make_shared<Schedules>(program(), state_, device_);
    }
    return schedules_;
  }

  /// Makes a child for each part of a dotted name.
  void register_state(Model& model, const std::vector<Tensor>& tensors) {
    std::unordered_map<std::string, nn::Module*> modules;
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      const State& state = program().state[i];
      const std::string& name = state.spec.name;
      if (state.kind == State::Kind::constant) {
        state_.push_back(&constants_.emplace_back(tensors[i]));
        continue;
      }
      nn::Module* owner = &model;
      std::size_t start = 0;
      for (std::size_t dot = name.find('.'); dot != std::string::npos;
           dot = name.find('.', start = dot + 1)) {
        nn::Module*& child = modules[name.substr(0, dot)];
        if (child == nullptr) child = &owner->register_module(name.substr(start, dot - start), nn::Module());
        owner = child;
      }
      if (state.kind == State::Kind::parameter) {
        const bool is_frozen = !tensors[i].requires_grad();
        state_.push_back(&owner->register_parameter(name.substr(start), tensors[i]));
        if (is_frozen) tensors[i].requires_grad_(false);
      } else {
        state_.push_back(&owner->register_buffer(name.substr(start), tensors[i],
                                                 {state.kind == State::Kind::persistent_buffer}));
      }
    }
  }

  ExportedProgram exported_;
  Device device_;
  /// For each of the program's state, where the module or `constants_` keeps it.
  std::vector<Tensor*> state_;
  std::list<Tensor> constants_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<Schedules> schedules_;
};

namespace {

std::vector<TensorSpec> specs_of(const Program& program, const std::vector<Port>& ports) {
  std::vector<TensorSpec> specs;
  for (const Port& port : ports) {
    specs.push_back(port.spec);
    specs.back().dtype = program.slots[port.slot].dtype.value_or(port.spec.dtype);
  }
  return specs;
}

}  // namespace
}  // namespace model

Model load_model(const std::string& path, const ModelOptions& options) {
  return model::Instance::load(io::Input(path), options);
}

Model load_model(std::span<const std::byte> bytes, const ModelOptions& options) {
  return model::Instance::load(io::Input(bytes), options);
}

ModelInfo inspect_model(const std::string& path) {
  const model::Program program = model::inspect_program(io::Input(path));
  ModelInfo info{io::printable(program.torch_version), program.is_training,
                 model::specs_of(program, program.inputs), model::specs_of(program, program.outputs)};
  for (const model::State& state : program.state) {
    if (state.kind != model::State::Kind::constant)
      (state.kind == model::State::Kind::parameter ? info.parameters : info.buffers).push_back(state.spec);
  }
  for (const auto& [target, count] : program.operation_counts)
    info.operations.emplace_back(io::printable(model::short_target(target)), count);
  for (const std::string& each : program.missing) info.missing.push_back(io::printable(each));
  return info;
}

std::vector<Tensor> Model::forward(TensorList inputs) const { return model::Instance::of(*this).run(inputs); }

std::vector<Tensor> Model::forward(const NamedTensors& inputs) const {
  const std::vector<model::Port>& ports = model::Instance::of(*this).program().inputs;
  const auto refuse = [&](std::string_view problem, const std::string& name) {
    std::string names;
    for (const model::Port& port : ports) names += (names.empty() ? "" : ", ") + io::excerpt(port.spec.name);
    fail("forward", "the input {} is {}; the model takes {}", io::excerpt(name), problem,
         names.empty() ? "none" : names);
  };
  // An input that was left out at export, such as a mask, must not be dropped in silence.
  for (const auto& item : inputs) {
    const auto is_named = [&](const model::Port& port) { return port.spec.name == item.first; };
    if (std::none_of(ports.begin(), ports.end(), is_named)) refuse("unknown", item.first);
  }
  std::vector<Tensor> ordered;
  for (const model::Port& port : ports) {
    if (!inputs.contains(port.spec.name)) refuse("missing", port.spec.name);
    ordered.push_back(inputs[port.spec.name]);
  }
  return forward(ordered);
}

std::vector<TensorSpec> Model::inputs() const {
  const model::Program& program = model::Instance::of(*this).program();
  return model::specs_of(program, program.inputs);
}

std::vector<TensorSpec> Model::outputs() const {
  const model::Program& program = model::Instance::of(*this).program();
  return model::specs_of(program, program.outputs);
}

const Nesting& Model::input_nesting() const { return model::Instance::of(*this).program().input_nesting; }
const Nesting& Model::output_nesting() const { return model::Instance::of(*this).program().output_nesting; }
Device Model::device() const { return model::Instance::of(*this).device(); }

bool Model::changes_buffers() const { return model::Instance::of(*this).changes_buffers(); }

void Model::share_weights(const nn::Module& other) { model::Instance::of(*this).share_weights(other); }

std::string Model::extra_repr() const {
  std::string text;
  for (const TensorSpec& spec : inputs()) text += (text.empty() ? "" : ", ") + to_string(spec);
  return text;
}

}  // namespace kiln
