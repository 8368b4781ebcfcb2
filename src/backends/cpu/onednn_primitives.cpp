#include <fmt/core.h>

#include <algorithm>

#include "backends/cpu/onednn.h"
#include "backends/errors.h"

namespace kiln::backend::cpu::onednn {
namespace {

constexpr int cpu_engine = 1;
constexpr int float32_type = 3;
constexpr int any_format = 1;
constexpr int forward_training = 64;
constexpr int direct_algorithm = 1;
constexpr int callers_scratchpad = 1;
constexpr int strict_arithmetic = 0;
constexpr int query_implementation = 8;
constexpr int query_operand = 255;
constexpr unsigned in_order = 1;

/// `dnnl_dims_t`.
using Sizes = std::array<std::int64_t, 12>;
/// In version 2 the caller holds the descriptors, which have at most 6 KB.
using Room = std::array<std::uint64_t, 1024>;

/// `dnnl_exec_arg_t`.
struct Argument {
  Slot slot;
  void* memory;
};

template <class... Parameters>
using Status = int (*)(Parameters...);
using Pointer = const void*;
using Numbers = const std::int64_t*;

/// Converts to any type of function.
struct Symbol {
  void* address;

  template <class Function>
  operator Function*() const {
    return reinterpret_cast<Function*>(address);
  }
};

/// A function that returns a status returns 0 for success.
struct Api {
  const jit::SharedLibrary& file;
  int major;
  void* engine = nullptr;
  void* attributes = nullptr;

  Symbol find(const char* name) const { return {file.require(name)}; }
  Symbol only_in(int version, const char* name) const { return major == version ? find(name) : Symbol{}; }
  Symbol either(const char* in_2, const char* in_3) const { return find(major == 2 ? in_2 : in_3); }

  Status<void**, int, std::size_t> make_engine = find("dnnl_engine_create");
  Status<void**> make_attributes = find("dnnl_primitive_attr_create");
  Status<void*, int> set_scratchpad_mode = find("dnnl_primitive_attr_set_scratchpad_mode");
  /// Null before 2.5, which is always strict.
  Status<void*, int> set_arithmetic = Symbol{file.find("dnnl_primitive_attr_set_fpmath_mode")};

  // The first parameter is the descriptor in version 2, and a place for its handle in version 3.
  Status<void*, int, Numbers, int, Numbers> strided_layout =
      either("dnnl_memory_desc_init_by_strides", "dnnl_memory_desc_create_with_strides");
  Status<void*, int, Numbers, int, int> tagged_layout =
      either("dnnl_memory_desc_init_by_tag", "dnnl_memory_desc_create_with_tag");
  Status<void*> destroy_layout = only_in(3, "dnnl_memory_desc_destroy");
  int (*layouts_equal)(Pointer, Pointer) = find("dnnl_memory_desc_equal");
  std::size_t (*layout_bytes)(Pointer) = find("dnnl_memory_desc_get_size");

  Status<void*, int, int, Pointer, Pointer, Pointer, Pointer, Numbers, Numbers, Numbers, Numbers> forward_2 =
      only_in(2, "dnnl_dilated_convolution_forward_desc_init");
  Status<void*, int, Pointer, Pointer, Pointer, Numbers, Numbers, Numbers, Numbers> input_gradient_2 =
      only_in(2, "dnnl_dilated_convolution_backward_data_desc_init");
  Status<void*, int, Pointer, Pointer, Pointer, Pointer, Numbers, Numbers, Numbers, Numbers>
      weight_gradient_2 = only_in(2, "dnnl_dilated_convolution_backward_weights_desc_init");
  Status<void**, Pointer, Pointer, void*, Pointer> describe_2 = only_in(2, "dnnl_primitive_desc_create");

  Status<void**, void*, int, int, Pointer, Pointer, Pointer, Pointer, Numbers, Numbers, Numbers, Numbers,
         Pointer>
      forward_3 = only_in(3, "dnnl_convolution_forward_primitive_desc_create");
  Status<void**, void*, int, Pointer, Pointer, Pointer, Numbers, Numbers, Numbers, Numbers, Pointer, Pointer>
      input_gradient_3 = only_in(3, "dnnl_convolution_backward_data_primitive_desc_create");
  Status<void**, void*, int, Pointer, Pointer, Pointer, Pointer, Numbers, Numbers, Numbers, Numbers, Pointer,
         Pointer>
      weight_gradient_3 = only_in(3, "dnnl_convolution_backward_weights_primitive_desc_create");

  Status<void**, Pointer, void*, Pointer, void*, Pointer> describe_reorder =
      find("dnnl_reorder_primitive_desc_create");
  Status<Pointer, int, int, void*> query = find("dnnl_primitive_desc_query");
  Pointer (*query_layout)(Pointer, int, int) = find("dnnl_primitive_desc_query_md");
  Status<void*> destroy_description = find("dnnl_primitive_desc_destroy");

  Status<void**, Pointer> make_primitive = find("dnnl_primitive_create");
  Status<Pointer, void*, int, const Argument*> execute = find("dnnl_primitive_execute");
  Status<void*> destroy_primitive = find("dnnl_primitive_destroy");
  Status<void**, Pointer, void*, void*> make_memory = find("dnnl_memory_create");
  Status<void*> destroy_memory = find("dnnl_memory_destroy");
  Status<void**, void*, unsigned> make_stream = find("dnnl_stream_create");
  Status<void*> wait = find("dnnl_stream_wait");
  Status<void*> destroy_stream = find("dnnl_stream_destroy");
};

const Api* open_api() {
  const jit::SharedLibrary* file = library();
  if (file == nullptr) return nullptr;
  // It returns a struct that starts with the major version.
  const int* (*version)() = Symbol{file->require("dnnl_version")};
  const int major = *version();
  if (major != 2 && major != 3) return nullptr;
  Api api{*file, major};
  const bool is_ready =
      api.make_engine(&api.engine, cpu_engine, 0) == 0 && api.make_attributes(&api.attributes) == 0 &&
      api.set_scratchpad_mode(api.attributes, callers_scratchpad) == 0 &&
      (api.set_arithmetic == nullptr || api.set_arithmetic(api.attributes, strict_arithmetic) == 0);
  return is_ready ? new Api(api) : nullptr;
}

const Api* api() {
  static const Api* const instance = with_kiln_errors(open_api);
  return instance;
}

std::shared_ptr<void> owned(int status, void* handle, Status<void*> destroy) {
  return status == 0 ? std::shared_ptr<void>(handle, destroy) : nullptr;
}

Sizes padded(std::span<const std::int64_t> values) {
  Sizes sizes{};
  std::copy(values.begin(), values.end(), sizes.begin());
  return sizes;
}

/// A gradient's pass takes the forward pass's description as a hint.
std::shared_ptr<void> describe(const Convolution& convolution, ConvolutionPass pass, Pointer input,
                               Pointer weight, Pointer output, Pointer hint) {
  const Api& dnnl = *api();
  const Sizes strides = padded(convolution.stride);
  // oneDNN counts the gaps between a kernel's taps.
  const Sizes gaps{convolution.dilation[0] - 1, convolution.dilation[1] - 1};
  const Sizes padding = padded(convolution.padding);
  const Numbers s = strides.data();
  const Numbers g = gaps.data();
  const Numbers p = padding.data();

  void* made = nullptr;
  int status = 0;
  if (dnnl.major == 2) {
    Room room{};
    if (pass == ConvolutionPass::forward) {
      status = dnnl.forward_2(&room, forward_training, direct_algorithm, input, weight, nullptr, output, s, g,
                              p, p);
    } else if (pass == ConvolutionPass::input_gradient) {
      status = dnnl.input_gradient_2(&room, direct_algorithm, input, weight, output, s, g, p, p);
    } else {
      status = dnnl.weight_gradient_2(&room, direct_algorithm, input, weight, nullptr, output, s, g, p, p);
    }
    if (status == 0) status = dnnl.describe_2(&made, &room, dnnl.attributes, dnnl.engine, hint);
  } else if (pass == ConvolutionPass::forward) {
    status = dnnl.forward_3(&made, dnnl.engine, forward_training, direct_algorithm, input, weight, nullptr,
                            output, s, g, p, p, dnnl.attributes);
  } else if (pass == ConvolutionPass::input_gradient) {
    status = dnnl.input_gradient_3(&made, dnnl.engine, direct_algorithm, input, weight, output, s, g, p, p,
                                   hint, dnnl.attributes);
  } else {
    status = dnnl.weight_gradient_3(&made, dnnl.engine, direct_algorithm, input, weight, nullptr, output, s,
                                    g, p, p, hint, dnnl.attributes);
  }
  return owned(status, made, dnnl.destroy_description);
}

void check(int status) {
  if (status != 0)
    throw Error(
        fmt::format("conv2d: oneDNN failed with status {}; KILN_ONEDNN_LIBRARY=none turns it off", status));
}

}  // namespace

bool has_primitives() { return api() != nullptr; }

Layout make_layout(const std::vector<std::int64_t>& sizes, const std::vector<std::int64_t>& strides) {
  const Api& dnnl = *api();
  const auto make = [&](void* place) {
    const int rank = static_cast<int>(sizes.size());
    return strides.empty()
               ? dnnl.tagged_layout(place, rank, padded(sizes).data(), float32_type, any_format)
               : dnnl.strided_layout(place, rank, padded(sizes).data(), float32_type, padded(strides).data());
  };
  if (dnnl.major == 2) {
    const auto room = std::make_shared<Room>();
    return make(room.get()) == 0 ? room : nullptr;
  }
  void* made = nullptr;
  const int status = make(&made);
  return owned(status, made, dnnl.destroy_layout);
}

bool is_same(const Layout& a, const Layout& b) { return api()->layouts_equal(a.get(), b.get()) != 0; }

std::size_t bytes_of(const Layout& layout) { return layout ? api()->layout_bytes(layout.get()) : 0; }

Primitive Primitive::convolution(const Convolution& convolution, const Layout& input, const Layout& weight,
                                 const Layout& output) {
  Primitive result;
  if (!input || !weight || !output) return result;
  result.description_ =
      describe(convolution, ConvolutionPass::forward, input.get(), weight.get(), output.get(), nullptr);
  if (result && convolution.pass != ConvolutionPass::forward) {
    result.description_ = describe(convolution, convolution.pass, input.get(), weight.get(), output.get(),
                                   result.description_.get());
  }
  return result;
}

Primitive Primitive::reorder(const Layout& from, const Layout& to) {
  const Api& dnnl = *api();
  void* made = nullptr;
  const int status =
      dnnl.describe_reorder(&made, from.get(), dnnl.engine, to.get(), dnnl.engine, dnnl.attributes);
  Primitive result;
  result.description_ = owned(status, made, dnnl.destroy_description);
  return result;
}

std::string_view Primitive::implementation() const {
  const char* name = "";
  api()->query(description_.get(), query_implementation, 0, static_cast<void*>(&name));
  return name;
}

Layout Primitive::layout(Slot slot) const {
  return {description_, api()->query_layout(description_.get(), query_operand, static_cast<int>(slot))};
}

bool Primitive::compile() {
  if (!*this) return false;
  void* made = nullptr;
  const int status = api()->make_primitive(&made, description_.get());
  code_ = owned(status, made, api()->destroy_primitive);
  return code_ != nullptr;
}

void Primitive::run(std::span<const Operand> operands, void* scratchpad) const {
  const Api& dnnl = *api();
  using Handle = std::unique_ptr<void, Status<void*>>;
  std::vector<Handle> memories;
  std::vector<Argument> arguments;
  const auto add = [&](Slot slot, void* data) {
    void* memory = nullptr;
    check(dnnl.make_memory(&memory, layout(slot).get(), dnnl.engine, data));
    memories.emplace_back(memory, dnnl.destroy_memory);
    arguments.push_back({slot, memory});
  };
  for (const Operand& operand : operands) add(operand.slot, operand.data);
  if (bytes_of(layout(Slot::scratchpad)) != 0) add(Slot::scratchpad, scratchpad);

  // A stream is a few words on the CPU, and threads may not share one.
  void* made = nullptr;
  check(dnnl.make_stream(&made, dnnl.engine, in_order));
  const Handle stream(made, dnnl.destroy_stream);
  check(dnnl.execute(code_.get(), stream.get(), static_cast<int>(arguments.size()), arguments.data()));
  check(dnnl.wait(stream.get()));
}

}  // namespace kiln::backend::cpu::onednn
