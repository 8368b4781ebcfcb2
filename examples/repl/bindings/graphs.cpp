// `g = kiln.Graph(lambda: (a + 1).relu())`, and then `g.replay()`.

#include "binding.h"
#include "interpreter.h"
#include "kiln/graph.h"

namespace kiln::repl {
namespace {

/// A lambda cannot assign, so what it returns is how its results are kept.
class CapturedGraph : public Object {
 public:
  CapturedGraph(Interpreter& interpreter, const Value& step)
      : graph([&] { result = interpreter.call(step, {}); }) {}

  std::string type_name() const override { return "Graph"; }

  Value result;
  Graph graph;
};

const CapturedGraph& graph_of(const Invocation& a) {
  return object_argument<CapturedGraph>(a, "self", "a graph");
}

Value capture_lambda(const Invocation& a) {
  if (!a.value("step").is(Type::lambda)) a.refuse("step", "a lambda");
  return {std::make_shared<const CapturedGraph>(a.interpreter(), a.value("step"))};
}

Value replayed(const Invocation& a) {
  const CapturedGraph& captured = graph_of(a);
  a.interpreter().note_device(captured.graph.device());
  captured.graph.replay();
  return captured.result;
}

const Family graphs{
    {"Graph(step)", function, [](const Invocation& a) { return capture_lambda(a); }},
    {"Graph.replay(self)", global, [](const Invocation& a) { return replayed(a); }},
    {"Graph.size(self)", global, [](const Invocation& a) { return graph_of(a).graph.size(); }},
};

}  // namespace
}  // namespace kiln::repl
