#include "model/weights.h"

#include <map>

#include "core/tensor_impl.h"
#include "model/schema.h"

namespace kiln::model {
namespace {

/// Where a tensor lies in the archive.
struct Payload {
  std::string entry;
  DType dtype;
  Dims shape;
  Dims strides;
  std::int64_t offset;
  bool requires_grad;

  std::string identity() const {
    return fmt::format("{} {} {} {} {}", entry, kiln::to_string(dtype), kiln::to_string(shape),
                       kiln::to_string(strides), offset);
  }
};

class StateReader {
 public:
  StateReader(const Archive& archive, Device device) : archive_(archive), device_(device) {
    for (const char* kind : {"weights", "constants"}) {
      const std::string name = fmt::format("data/{0}/{1}_{0}_config.json", kind, archive.model_name());
      if (!archive.contains(name) &&
          archive.contains(fmt::format("data/{}/{}.pt", kind, archive.model_name())))
        archive.refuse_with_advice("its weights are a pickle, as PyTorch wrote them before 2.9");
      configs_.push_back(archive.read_json(name));
    }
  }

  Payload payload_of(const State& state) const {
    const bool is_weight =
        state.kind == State::Kind::parameter || state.kind == State::Kind::persistent_buffer;
    const Json& config = field(field(configs_[is_weight ? 0 : 1], "config"), state.spec.name);
    if (flag_of(field(config, "use_pickle")))
      throw Damage(
          "it is a pickle, which is never read: a tensor subclass, such as a quantised weight, must be a "
          "plain tensor at export");
    const Json& json = field(config, "tensor_meta");
    const TensorMeta meta = tensor_meta_of(json);
    if (!is_fixed(meta.sizes) || !is_fixed(meta.strides) || !meta.offset.formula.empty())
      throw Damage("its layout is not fixed");
    Payload payload{(is_weight ? "data/weights/" : "data/constants/") + text_of(field(config, "path_name")),
                    state.spec.dtype,
                    *hints_of(meta.sizes),
                    *hints_of(meta.strides),
                    *meta.offset.hint,
                    flag_of(field(json, "requires_grad"))};
    if (dtype_from_code(integer_of(field(json, "dtype"))) != state.spec.dtype ||
        payload.shape != state.spec.sizes)
      throw Damage(fmt::format("its dtype or its shape {} is not the graph's {}",
                               kiln::to_string(payload.shape), kiln::to_string(state.spec)));
    check_extent(payload);
    return payload;
  }

  Tensor read(const Payload& payload, DType dtype) {
    if (product(payload.shape) == 0) return allocate("load", payload.shape, dtype, device_);
    if (payload.dtype != dtype) return view_of(host_bytes(payload.entry), payload).to(device_, dtype);
    Tensor& bytes = storages_[payload.entry];
    if (!bytes.defined()) {
      bytes = host_bytes(payload.entry);
      if (dtype == bool_) normalise_bools(bytes);
      bytes = bytes.to(device_);
    }
    return view_of(bytes, payload);
  }

 private:
  /// Views of one storage mostly follow each other, and each read checks the whole entry.
  const Tensor& host_bytes(const std::string& entry) {
    if (entry != last_entry_) {
      last_bytes_ = Tensor();
      last_bytes_ = archive_.read_bytes(entry);
      last_entry_ = entry;
    }
    return last_bytes_;
  }

  void check_extent(const Payload& payload) const {
    try {
      if (checked_numel("load", payload.shape) == 0) return;
      const std::int64_t end =
          checked_add("load", payload.offset, span_of("load", payload.shape, payload.strides));
      const std::uint64_t needed = checked_multiply("load", end, element_size(payload.dtype));
      if (needed <= size_of(payload)) return;
      throw Damage(fmt::format("it reaches past its bytes: it needs {}, and {} has {}{}", needed,
                               io::excerpt(payload.entry), size_of(payload),
                               size_of(payload) == 0 ? "; was the model exported on the meta device?" : ""));
    } catch (const Error&) {
      throw Damage(fmt::format("it reaches past its bytes: the size of its shape {} overflows",
                               kiln::to_string(payload.shape)));
    }
  }

  std::uint64_t size_of(const Payload& payload) const {
    if (!archive_.contains(payload.entry))
      throw Damage(fmt::format("the entry {} is missing", io::excerpt(payload.entry)));
    return archive_.size_of(payload.entry);
  }

  static Tensor view_of(const Tensor& bytes, const Payload& payload) {
    return alias("load", bytes, payload.shape, payload.strides, payload.offset, payload.dtype);
  }

  /// Kernels rely on a bool being 0 or 1. Writing only the others leaves a sound file's pages shared.
  static void normalise_bools(const Tensor& bytes) {
    for (std::uint8_t& byte : std::span(bytes.data_ptr<std::uint8_t>(), bytes.numel())) {
      if (byte <= 1) continue;
      byte = 1;
      impl(bytes).storage->bump_version();
    }
  }

  const Archive& archive_;
  Device device_;
  std::vector<Json> configs_;
  std::map<std::string, Tensor> storages_;
  std::string last_entry_;
  Tensor last_bytes_;
};

}  // namespace

std::vector<Tensor> read_state(const Archive& archive, const Program& program, Device device) {
  StateReader reader(archive, device);
  std::vector<Payload> payloads;
  std::vector<std::string> identities;
  // The graph reads a tied weight under one of its names, so that one decides its dtype.
  std::map<std::string, DType> dtypes;
  for (const State& state : program.state) {
    try {
      payloads.push_back(reader.payload_of(state));
    } catch (const Damage& damage) {
      throw Damage(fmt::format("the tensor {}: {}", io::excerpt(state.spec.name), damage.what()));
    }
    // Empty tensors all name one entry, and a buffer that shows a parameter has no gradient.
    const bool can_be_tied = product(payloads.back().shape) != 0;
    identities.push_back(can_be_tied
                             ? payloads.back().identity() + (state.kind == State::Kind::parameter ? "p" : "b")
                             : std::to_string(identities.size()));
    const DType dtype = *program.slots[state.slot].dtype;
    if (const auto [place, is_new] = dtypes.emplace(identities.back(), dtype); dtype != state.spec.dtype)
      place->second = dtype;
  }
  std::map<std::string, Tensor> made;
  std::vector<Tensor> tensors;
  for (std::size_t i = 0; i < payloads.size(); ++i) {
    Tensor& tensor = made[identities[i]];
    if (!tensor.defined()) tensor = reader.read(payloads[i], dtypes.at(identities[i]));
    if (program.state[i].kind == State::Kind::parameter && payloads[i].requires_grad &&
        tensor.is_floating_point())
      tensor.requires_grad_();
    tensors.push_back(tensor);
  }
  return tensors;
}

}  // namespace kiln::model
