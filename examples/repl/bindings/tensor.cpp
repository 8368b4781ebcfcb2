// A tensor's properties.

#include <cstdint>

#include "binding.h"
#include "kiln/elementwise.h"
#include "operators.h"

namespace kiln::repl {
namespace {

Value to_list(const Tensor& tensor) {
  // An empty tensor still needs a list for each position before its first empty dimension.
  Int count = 1;
  for (const std::int64_t size : tensor.shape()) check_sequence_length(count *= size);
  return tensor.tolist();
}

void set_print_options(const Invocation& a) {
  PrintOptions options{.threshold = a.optional_real("threshold"),
                       .edgeitems = a.optional_integer("edgeitems"),
                       .linewidth = a.optional_integer("linewidth"),
                       .profile = a.optional_text("profile")};
  if (a.has("precision")) options.precision = Scalar(a.integer("precision")).to<int>();
  if (a.has("sci_mode")) options.sci_mode = a.flag("sci_mode");
  set_printoptions(options);
}

struct Strided : Object {
  std::string type_name() const override { return "layout"; }
  std::string class_name() const override { return "torch.layout"; }
  std::string repr() const override { return "torch.strided"; }
};

/// The only layout.
Value strided() {
  static const auto layout = std::make_shared<const Strided>();
  return {layout};
}

const Family properties{
    {"strided()", function | attribute, [](const Invocation&) { return strided(); }},
    {"layout(input)", method | attribute, [](const Invocation&) { return strided(); }},
    {"set_printoptions(precision=None, threshold=None, edgeitems=None, linewidth=None, profile=None, "
     "sci_mode=None)",
     function, [](const Invocation& a) { set_print_options(a); }},
    {"shape(input)", method | attribute,
     [](const Invocation& a) { return Value::sequence(Type::size, a.input().shape()); }},
    {"size(input)", method,
     [](const Invocation& a) { return Value::sequence(Type::size, a.input().shape()); }},
    {"size(input, dim)", method, [](const Invocation& a) { return a.input().size(a.integer("dim")); }},
    {"stride(input)", method,
     [](const Invocation& a) { return Value::sequence(Type::tuple, a.input().stride()); }},
    {"stride(input, dim)", method, [](const Invocation& a) { return a.input().stride(a.integer("dim")); }},
    {"storage_offset(input)", method, [](const Invocation& a) { return a.input().storage_offset(); }},
    {"data_ptr(input)", method,
     [](const Invocation& a) { return reinterpret_cast<std::intptr_t>(a.input().data_ptr()); }},
    {"dim(input)", method, [](const Invocation& a) { return a.input().dim(); }},
    {"ndimension(input)", method, [](const Invocation& a) { return a.input().dim(); }},
    {"nelement(input)", method, [](const Invocation& a) { return a.input().numel(); }},
    {"is_sparse(input)", method | attribute, [](const Invocation&) { return false; }},
    {"is_complex(input)", function | method, [](const Invocation&) { return false; }},
    {"ndim(input)", method | attribute, [](const Invocation& a) { return a.input().dim(); }},
    {"numel(input)", function | method, [](const Invocation& a) { return a.input().numel(); }},
    {"dtype(input)", method | attribute, [](const Invocation& a) { return a.input().dtype(); }},
    {"device(input)", method | attribute, [](const Invocation& a) { return a.input().device(); }},
    {"element_size(input)", method, [](const Invocation& a) { return a.input().element_size(); }},
    {"is_floating_point(input)", function | method,
     [](const Invocation& a) { return a.input().is_floating_point(); }},
    {"is_cuda(input)", method | attribute, [](const Invocation& a) { return a.input().is_cuda(); }},
    {"is_cpu(input)", method | attribute, [](const Invocation& a) { return !a.input().is_cuda(); }},
    {"is_pinned(input)", method, [](const Invocation& a) { return a.input().is_pinned(); }},
    {"pin_memory(input)", method, [](const Invocation& a) { return a.input().pin_memory(); }},
    {"result_type(tensor1, tensor2)", function,
     [](const Invocation& a) { return result_type(a.operand("tensor1"), a.operand("tensor2")); }},
    {"is_contiguous(input, *, memory_format=None)", method,
     [](const Invocation& a) { return a.input().is_contiguous(FormatOptions{a.optional_memory_format()}); }},
    {"is_tensor(obj)", function, [](const Invocation& a) { return a.value("obj").is_tensor(); }},
    {"item(input)", method, [](const Invocation& a) { return a.input().item(); }},
    {"tolist(input)", method, [](const Invocation& a) { return to_list(a.input()); }},
};

}  // namespace
}  // namespace kiln::repl
