#include "model/weights.h"

#include <sys/mman.h>
#include <unistd.h>

#include <map>

#include "model/int8_weights.h"
#include "model/precision.h"
#include "model/schema.h"
#include "ops/matmul/quantised.h"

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
    if (payload.dtype != dtype) return on_device(payload).to(dtype);
    Tensor& bytes = storages_[payload.entry];
    if (!bytes.defined()) {
      bytes = host_bytes(payload.entry);
      if (dtype == bool_) normalise_bools(bytes);
      bytes = bytes.to(device_);
    }
    return view_of(bytes, payload);
  }

  ops::QuantisedWeight read_int8(const Payload& payload, bool is_transposed) {
    const Tensor weight = on_device(payload);
    return ops::quantise_weight(is_transposed ? weight.t() : weight);
  }

  /// The mapping lasts as long as any tensor in it, so the pages of one that was only copied must be given
  /// up.
  void drop_host_bytes() {
    if (!last_bytes_.defined()) return;
    if (!device_.is_cpu() || !storages_.contains(last_entry_)) drop_file_pages(*impl(last_bytes_).storage);
    last_bytes_ = Tensor();
  }

 private:
  /// Moves bytes as they lie, since rearranging them on the way would need a kernel for the CPU too.
  Tensor on_device(const Payload& payload) {
    const std::int64_t span = span_of("load", payload.shape, payload.strides);
    const Tensor run =
        alias("load", host_bytes(payload.entry), span, 1, payload.offset, payload.dtype).to(device_);
    return run.as_strided(payload.shape, payload.strides, run.storage_offset());
  }

  /// Views of one storage mostly follow each other, and each read checks the whole entry.
  const Tensor& host_bytes(const std::string& entry) {
    if (entry != last_entry_) {
      drop_host_bytes();
      last_bytes_ = archive_.read_bytes(entry);
      // Only the loader has had its address.
      impl(last_bytes_).storage->set_exposed(false);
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

/// For each of the state, the first that is the same tensor.
std::vector<std::size_t> first_names(const Program& program, const std::vector<Payload>& payloads) {
  std::map<std::string, std::size_t> firsts;
  std::vector<std::size_t> result;
  for (std::size_t i = 0; i < payloads.size(); ++i) {
    // Empty tensors all name one entry, and a buffer that shows a parameter has no gradient.
    const char* kind = program.state[i].kind == State::Kind::parameter ? "p" : "b";
    result.push_back(
        product(payloads[i].shape) == 0 ? i : firsts.emplace(payloads[i].identity() + kind, i).first->second);
  }
  return result;
}

void convert_to_int8(Program& program, const std::vector<Payload>& payloads,
                     const std::vector<std::size_t>& firsts) {
  std::set<std::string> written;
  for (const State& state : program.state) {
    if (program.slots[state.slot].is_written) written.insert(payloads[state.source].entry);
  }
  std::vector<std::optional<std::size_t>> ties(firsts.size());
  for (std::size_t i = 0; i < ties.size(); ++i) {
    if (!written.contains(payloads[i].entry)) ties[i] = firsts[i];
  }
  use_int8_weights(program, ties);
}

}  // namespace

std::vector<Tensor> read_state(const Archive& archive, Program& program, const ModelOptions& options,
                               Device device) {
  StateReader reader(archive, device);
  std::vector<Payload> payloads;
  std::vector<DType> dtypes;
  for (State& state : program.state) {
    state.source = payloads.size();
    dtypes.push_back(state.spec.dtype);
    try {
      payloads.push_back(reader.payload_of(state));
    } catch (const Damage& damage) {
      throw Damage(fmt::format("the tensor {}: {}", io::excerpt(state.spec.name), damage.what()));
    }
  }
  const std::vector<std::size_t> firsts = first_names(program, payloads);
  if (options.weights) convert_to_int8(program, payloads, firsts);
  set_precision(program, options.dtype);
  // The graph reads a tied weight under one of its names, so that one decides its dtype.
  for (const State& state : program.state) {
    if (const DType dtype = program.slots[state.slot].dtype.value_or(state.spec.dtype);
        dtype != state.spec.dtype)
      dtypes[firsts[state.source]] = dtype;
  }

  std::vector<Tensor> whole(payloads.size());
  std::vector<ops::QuantisedWeight> converted(payloads.size());
  std::vector<Tensor> tensors;
  for (const State& state : program.state) {
    const std::size_t first = firsts[state.source];
    const Payload& payload = payloads[state.source];
    if (state.part != State::Part::whole) {
      ops::QuantisedWeight& weight = converted[first];
      if (!weight.values.defined()) weight = reader.read_int8(payload, state.is_transposed);
      tensors.push_back(state.part == State::Part::int8_values ? weight.values : weight.scales);
      continue;
    }
    Tensor& tensor = whole[first];
    if (!tensor.defined()) tensor = reader.read(payload, dtypes[first]);
    if (state.kind == State::Kind::parameter && payload.requires_grad && tensor.is_floating_point())
      tensor.requires_grad_();
    tensors.push_back(tensor);
  }
  reader.drop_host_bytes();
  return tensors;
}

void drop_file_pages(const Storage& storage) {
  if (!storage.is_borrowed() || storage.is_exposed() || storage.version() != 0) return;
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  void* start = storage.data();
  std::size_t bytes = storage.bytes();
  if (std::align(page, page, start, bytes) != nullptr) madvise(start, bytes / page * page, MADV_DONTNEED);
}

}  // namespace kiln::model
