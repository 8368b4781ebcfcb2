// Seeds, and `torch.Generator`.

#include <limits>

#include "binding.h"
#include "kiln/creation.h"
#include "kiln/generator.h"
#include "operators.h"

namespace kiln::repl {
namespace {

class GeneratorObject : public TableObject {
 public:
  explicit GeneratorObject(const Generator& sequence) : generator(sequence) {}

  std::string type_name() const override { return "Generator"; }
  std::string class_name() const override { return "torch.Generator"; }
  table::Value for_table() const override { return generator; }
  std::shared_ptr<const Object> rehearsal_copy(
      const std::function<Value(const Value&)>& /*copy*/) const override {
    // A command puts the default sequence back itself.
    if (generator.is_same(default_generator())) return nullptr;
    return std::make_shared<const GeneratorObject>(generator.clone_state());
  }

  Generator generator;
};

/// `self` for a method, and the default generator for a function.
const Generator& generator_of(const Invocation& a) {
  return a.has("self") ? object_argument<GeneratorObject>(a, "self", "a Generator").generator
                       : default_generator();
}

Value seeded(const Invocation& a) {
  const Value seed = as_integer(a.value("seed"));
  const bool fits = seed.integer() >= std::numeric_limits<std::int64_t>::min() &&
                    seed.integer() <= std::numeric_limits<std::uint64_t>::max();
  if (seed.is_none() || !fits) a.refuse("seed", "a 64-bit integer");
  generator_of(a).manual_seed(static_cast<std::uint64_t>(seed.integer()));
  return a.has("self") ? a.value("self") : Value();
}

Value state_of(const Invocation& a) {
  const RngState state = generator_of(a).get_state();
  const std::uint64_t words[] = {state.seed, state.offset};
  return tensor(words, 2, int64, {.device = Device()});
}

Value restored(const Invocation& a) {
  const Tensor& state = a.tensor("new_state");
  if (state.dtype() != int64 || state.shape() != Dims{2}) a.refuse("new_state", "a state that kiln gave");
  const std::vector<std::int64_t> words = state.to_vector<std::int64_t>();
  generator_of(a).set_state({static_cast<std::uint64_t>(words[0]), static_cast<std::uint64_t>(words[1])});
  return a.has("self") ? a.value("self") : Value();
}

Value initial_seed(const Invocation& a) { return Value::from_int(generator_of(a).initial_seed()); }
Value fresh_seed(const Invocation& a) { return Value::from_int(generator_of(a).seed()); }

// One sequence serves every device.
const Family seeds([] {
  for (const char* name : {"manual_seed", "random.manual_seed", "cuda.manual_seed", "cuda.manual_seed_all"})
    add_binding(std::string(name) + "(seed)", function, seeded);
  add_binding("Generator.manual_seed(self, seed)", global, seeded);
  add_binding("seed()", function, fresh_seed);
  add_binding("Generator.seed(self)", global, fresh_seed);
  add_binding("initial_seed()", function, initial_seed);
  add_binding("Generator.initial_seed(self)", global, initial_seed);
  add_binding("get_rng_state()", function, state_of);
  add_binding("Generator.get_state(self)", global, state_of);
  add_binding("set_rng_state(new_state)", function, restored);
  add_binding("Generator.set_state(self, new_state)", global, restored);
});

const Family generators{
    {"Generator(device='cpu')", function,
     [](const Invocation& a) {
       if (!a.optional_device()) a.refuse("device", "a device");
       return Value(std::make_shared<const GeneratorObject>(Generator()));
     }},
    {"default_generator()", function | attribute,
     [](const Invocation&) { return Value(std::make_shared<const GeneratorObject>(default_generator())); }},
};

}  // namespace
}  // namespace kiln::repl
