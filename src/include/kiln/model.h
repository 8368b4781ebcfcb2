#pragma once

// Models from PyTorch, as `torch.export.save` writes them:
//
//     kiln::Model model = kiln::load_model("minilm.pt2", {.device = kiln::best_device()});
//     kiln::Tensor states = model({ids, mask})[0];

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "kiln/io.h"
#include "kiln/module.h"
#include "kiln/table_value.h"

namespace kiln {

struct ModelOptions {
  /// The default device when left out, whatever device the file was exported on.
  std::optional<Device> device{};
  /// A narrower dtype than the file's goes to products, convolutions and attention, and to their weights; the
  /// rest, and the outputs, stay as exported. A wider one goes to everything.
  std::optional<DType> dtype{};
  /// `int8` converts the matrices of products and embeddings, in groups of 32 elements with a scale each. The
  /// parameter NAME becomes the buffers NAME_int8 and NAME_scales, and the model gives no gradients.
  std::optional<DType> weights{};
};

/// One of a model's inputs or outputs.
struct TensorSpec {
  std::string name;
  DType dtype = float32;
  /// -1 where the size varies.
  Dims sizes{};
  /// Each size as text: "384", "s53" or "2*s17 + 1". Sizes of one name are equal.
  std::vector<std::string> size_names{};
};

/// "input_ids: int64 [s72, s53]".
KILN_API std::string to_string(const TensorSpec& spec);

/// How Python nested the tensors that kiln takes and gives as one flat list.
struct Nesting {
  enum class Kind : std::uint8_t { tensor, constant, tuple, list, dict, record };

  Kind kind = Kind::tuple;
  /// Of a tensor, its place in the flat list.
  std::size_t position = 0;
  /// Of a constant, its value at export; None for a number that varies.
  table::Value value{};
  std::vector<Nesting> items{};
  /// One for each item of a dict, or of a record such as a named tuple or a dataclass.
  std::vector<std::string> keys{};
};

/// An exported model. Its parameters and buffers have PyTorch's names, and its mode is that of the export.
/// Threads may share one that changes no buffer.
class KILN_API Model : public nn::Module {
 public:
  /// Takes the tensors in the order of `inputs()`, and gives those of `outputs()`. A call never overwrites
  /// what an earlier one returned.
  std::vector<Tensor> forward(TensorList inputs) const;
  std::vector<Tensor> forward(std::initializer_list<Tensor> inputs) const {
    return forward(TensorList(inputs));
  }
  std::vector<Tensor> forward(const Tensor& input) const { return forward({input}); }
  std::vector<Tensor> forward(const NamedTensors& inputs) const;
  std::vector<Tensor> operator()(TensorList inputs) const { return forward(inputs); }
  std::vector<Tensor> operator()(std::initializer_list<Tensor> inputs) const { return forward(inputs); }
  std::vector<Tensor> operator()(const Tensor& input) const { return forward(input); }
  std::vector<Tensor> operator()(const NamedTensors& inputs) const { return forward(inputs); }

  /// Arguments that were constants at export are left out. An integer that varies is a 0-dim int64 tensor.
  std::vector<TensorSpec> inputs() const;
  /// In PyTorch's flattened order, without what is no tensor.
  std::vector<TensorSpec> outputs() const;
  /// A record of the arguments of Python's `forward`, by name.
  const Nesting& input_nesting() const;
  const Nesting& output_nesting() const;

  /// Where its weights are, and its inputs must be.
  Device device() const;
  /// Whether a call writes to a buffer, as a KV cache does, or batch norm in training.
  bool changes_buffers() const;

  /// From now on uses the parameters and persistent buffers of `other`, another export of the same module,
  /// instead of its own. If they do not fit, nothing has changed.
  void share_weights(const nn::Module& other);

  std::string extra_repr() const override;

 private:
  friend struct ModelAccess;

  Model() = default;
};

/// Loading runs no code from the file. On the CPU the weights are mapped, so the file must not be rewritten
/// in place while the model lives; changing a weight never changes the file.
KILN_API Model load_model(const std::string& path, const ModelOptions& options = {});
/// Copies the weights out of the bytes.
KILN_API Model load_model(std::span<const std::byte> bytes, const ModelOptions& options = {});

/// What a file holds, whether or not kiln can run it.
struct ModelInfo {
  std::string torch_version;
  bool is_training = false;
  std::vector<TensorSpec> inputs{};
  std::vector<TensorSpec> outputs{};
  std::vector<TensorSpec> parameters{};
  std::vector<TensorSpec> buffers{};
  /// How often each occurs, by name.
  std::vector<std::pair<std::string, std::int64_t>> operations{};
  /// The operators, dtypes and features that it needs and kiln lacks.
  std::vector<std::string> missing{};
};

/// Reads no weights.
KILN_API ModelInfo inspect_model(const std::string& path);

}  // namespace kiln
