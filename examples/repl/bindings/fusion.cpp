// `kiln.fuse(lambda x, y: ...)`, and users' own kernels.

#include <fmt/core.h>

#include "binding.h"
#include "interpreter.h"
#include "kiln/fuse.h"
#include "kiln/kernel.h"
#include "kiln/table_trace.h"
#include "parser.h"
#include "signature.h"

namespace kiln::repl {
namespace {

/// A Symbol, as the lambda sees it.
class Tracer : public Object {
 public:
  explicit Tracer(Symbol value) : symbol(std::move(value)) {}

  std::string type_name() const override { return "Symbol"; }
  bool stands_for_tensor() const override { return true; }
  Value intercept(const Invocation& a) const override;

  Symbol symbol;
};

Value tracer_for(const Symbol& symbol) {
  return std::shared_ptr<const Object>(std::make_shared<Tracer>(symbol));
}

Symbol symbol_of(const Value& value) {
  if (value.is_tensor()) return value.tensor();
  if (value.is_number()) return value.scalar();
  if (value.is(Type::object)) {
    if (const auto* tracer = dynamic_cast<const Tracer*>(value.contents().object.get()))
      return tracer->symbol;
  }
  throw ValueError("fuse: expected a tensor or a number, got " + summary(value));
}

Value Tracer::intercept(const Invocation& a) const {
  if (a.in_place())
    throw ValueError(fmt::format("fuse: {} works in place, which a fused function cannot", a.name()));
  // Python's own `abs` is not in the table.
  if (a.name() == "abs" && !a.has("input") && a.values().size() == 1) return tracer_for(symbol.abs());
  const auto operand = [&](std::string_view name) { return symbol_of(a.value(name)); };
  if (const std::optional<Symbol> result = table::trace(a, operand)) return tracer_for(*result);
  throw ValueError(
      fmt::format("fuse: {} is not an elementwise operation or a sum, mean, amax or amin", a.name()));
}

std::vector<Operand> operands_of(std::string_view name, const Arguments& arguments) {
  if (!arguments.keywords.empty()) throw ValueError(fmt::format("{}: arguments are given by position", name));
  std::vector<Operand> operands;
  for (const Value& value : arguments.positional) {
    if (!value.is_tensor() && !value.is_number())
      throw ValueError(fmt::format("{}: expected a tensor or a number, got {}", name, summary(value)));
    operands.push_back(value.is_tensor() ? Operand(value.tensor()) : Operand(value.scalar()));
  }
  return operands;
}

/// A fused function or an elementwise kernel.
class Callable : public Object {
 public:
  using Run = std::function<std::vector<Tensor>(List<Operand>)>;

  Callable(std::string type, bool returns_tuple, Run run)
      : type_(std::move(type)), returns_tuple_(returns_tuple), run_(std::move(run)) {}

  std::string type_name() const override { return type_; }
  bool is_callable() const override { return true; }
  Value call(Interpreter& interpreter, const Arguments& arguments) const override {
    const std::vector<Tensor> results = run_(operands_of(type_, arguments));
    interpreter.note_device(results[0].device());
    return returns_tuple_ ? Value(results) : Value(results[0]);
  }

 private:
  std::string type_;
  bool returns_tuple_;
  Run run_;
};

/// A fused function also takes `out=`, with a tensor for each result.
class FusedCallable : public Callable {
 public:
  FusedCallable(const FusedFunction& function, bool returns_tuple)
      : Callable("FusedFunction", returns_tuple, function), function_(function) {}

  Value call(Interpreter& interpreter, const Arguments& arguments) const override {
    if (arguments.keywords != std::vector<std::string>{"out"}) return Callable::call(interpreter, arguments);
    const Value& out = arguments.keyword_values[0];
    std::vector<Tensor> destinations;
    for (const Value& each : out.is_sequence() ? out.items() : std::vector{out}) {
      if (!each.is_tensor())
        throw ValueError("fuse: out must be a tensor or a tuple of them, got " + summary(each));
      destinations.push_back(each.tensor());
    }
    const Arguments inputs{arguments.positional};
    function_.into(destinations, operands_of(type_name(), inputs));
    interpreter.note_device(destinations[0].device());
    return out;
  }

 private:
  FusedFunction function_;
};

Value fuse_lambda(const Invocation& a) {
  const Value& lambda = a.value("function");
  if (!lambda.is(Type::lambda)) a.refuse("function", "a lambda");
  bool returns_tuple = false;
  const FusedFunction function(
      static_cast<int>(lambda.contents().code->names.size()), [&](const std::vector<Symbol>& parameters) {
        Arguments arguments;
        for (const Symbol& parameter : parameters) arguments.positional.push_back(tracer_for(parameter));
        const Value returned = a.interpreter().call(lambda, arguments);
        returns_tuple = returned.is_sequence();
        std::vector<Symbol> results;
        for (const Value& each : returns_tuple ? returned.items() : std::vector{returned})
          results.push_back(symbol_of(each));
        return results;
      });
  return std::shared_ptr<const Object>(std::make_shared<FusedCallable>(function, returns_tuple));
}

std::vector<std::string> names_of(const Invocation& a, std::string_view parameter) {
  const Value& given = a.value(parameter);
  std::vector<std::string> names;
  for (const Value& each : given.is_sequence() ? given.items() : std::vector{given}) {
    if (!each.is(Type::string)) a.refuse(parameter, "a name or a list of names");
    names.push_back(each.text());
  }
  return names;
}

Value make_elementwise_kernel(const Invocation& a) {
  const ElementwiseKernelOptions options{a.text("name"),   names_of(a, "inputs"), names_of(a, "outputs"),
                                         a.text("source"), a.text("preamble"),    a.optional_dtype()};
  const auto run = [kernel = ElementwiseKernel(options)](List<Operand> inputs) { return kernel.run(inputs); };
  return std::shared_ptr<const Object>(
      std::make_shared<Callable>("ElementwiseKernel", options.outputs.size() != 1, run));
}

class RawKernel : public Object {
 public:
  explicit RawKernel(const Invocation& a) : kernel(a.text("name"), a.text("source")) {}

  std::string type_name() const override { return "CudaKernel"; }

  CudaKernel kernel;
};

void launch_raw_kernel(const Invocation& a) {
  const auto& raw = object_argument<RawKernel>(a, "self", "a CudaKernel");
  if (!a.value("arguments").is_sequence()) a.refuse("arguments", "a tuple or a list");
  const Arguments arguments{a.value("arguments").items()};
  raw.kernel.launch({a.dims("grid"), a.dims("block"), a.integer("shared_bytes")},
                    operands_of("launch", arguments));
}

const Family fusion{
    {"fuse(function)", function, [](const Invocation& a) { return fuse_lambda(a); }},
    {"ElementwiseKernel(name, inputs, outputs, source, preamble='', dtype=None)", function,
     [](const Invocation& a) { return make_elementwise_kernel(a); }},
    {"CudaKernel(name, source)", function,
     [](const Invocation& a) { return std::shared_ptr<const Object>(std::make_shared<RawKernel>(a)); }},
    {"CudaKernel.launch(self, grid, block, arguments, shared_bytes=0)", global,
     [](const Invocation& a) { launch_raw_kernel(a); }},
};

}  // namespace
}  // namespace kiln::repl
