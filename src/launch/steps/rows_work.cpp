#include "launch/steps/rows_work.h"

#include <map>
#include <mutex>
#include <tuple>

#include "jit/fork_safe_mutex.h"
#include "launch/interned.h"
#include "launch/steps/recording.h"
#include "launch/warm/catalogue.h"

namespace kiln::launch {
namespace {

constexpr std::string_view prologue_kind = "schedule.rows";

/// A row kernel after a map. Its text is the row kernel's name and, on a second line, the map's line of a
/// manifest.
class AfterPrologue {
 public:
  explicit AfterPrologue(std::string_view text) : text_(text), digest_(digest_of(text)) {
    const std::string_view name = text.substr(0, text.find('\n'));
    while (full_name(row_definition(operation_)) != name) {
      operation_ = RowOperation(static_cast<int>(operation_) + 1);
      if (!takes_prologue(operation_))
        fail(prologue_kind, "expected the name of a row kernel that takes a prologue");
    }
    const ManifestEntry entry = parse_manifest_entry(text.substr(std::min(name.size() + 1, text.size())));
    if (entry.name != "schedule.loop")
      fail(prologue_kind, "a prologue must be a map of the kind schedule.loop");
    map_ = &read_definition(entry.name, entry.text);
    signature_ = entry.signature;
    definition = {.name = row_definition(operation_).name,
                  .part = digest_,
                  .build = build,
                  .data = this,
                  .kind = prologue_kind,
                  .text = text_};
  }

  Definition definition{};

 private:
  static void build(RecipeBuilder& builder, const void* data) {
    const auto& self = *static_cast<const AfterPrologue*>(data);
    const jit::Recipe prologue = make_recipe(*self.map_, self.signature_);
    if (prologue.family != jit::map_family || prologue.outputs.empty())
      fail(prologue_kind, "a prologue must be a map");
    build_rows(builder, self.operation_, &prologue);
  }

  std::string text_;
  std::string digest_;
  RowOperation operation_{};
  const Definition* map_ = nullptr;
  Signature signature_;
};

const Definition& read_after_prologue(std::string_view text) {
  return interned<AfterPrologue>(text).definition;
}

const ReaderRegistration prologue_reader{prologue_kind, read_after_prologue};

const Definition& definition_after(const Loop& loop, RowOperation operation) {
  static auto* const known =
      new std::map<std::tuple<const Definition*, std::string, RowOperation>, const Definition*>;
  const std::lock_guard lock(jit::fork_safe_mutex<AfterPrologue>());
  const std::string signature(reinterpret_cast<const char*>(&loop.signature), sizeof loop.signature);
  const Definition*& definition = (*known)[{loop.definition, signature, operation}];
  if (definition == nullptr) {
    definition =
        &read_after_prologue(fmt::format("{}\n{}", full_name(row_definition(operation)),
                                         to_string(manifest_entry(*loop.definition, loop.signature))));
  }
  return *definition;
}

}  // namespace

bool RowsWork::defer(RowOperation operation, const RowOperands& operands, int first, int last) {
  Recording* recording = Recording::keeping();
  if (recording == nullptr) return false;
  const Given tensors[] = {operands.input, written(operands.result),  operands.grad,    operands.weight,
                           operands.bias,  written(operands.moments), operands.targets, operands.divisor};
  recording->add(std::make_shared<RowsWork>(operation, operands, first, last), tensors);
  return true;
}

RowOperands RowsWork::operands_of(std::span<const Tensor> tensors) const {
  return {.input = tensors[input],
          .result = tensors[result],
          .grad = tensors[grad],
          .weight = tensors[weight],
          .bias = tensors[bias],
          .moments = tensors[moments],
          .epsilon = epsilon,
          .targets = tensors[targets],
          .divisor = tensors[divisor],
          .ignore_index = ignore_index};
}

void RowsWork::run(std::span<const Tensor> tensors) const {
  run_rows(operation, operands_of(tensors), first, last);
}

Reach RowsWork::reach() const {
  const bool has_targets =
      operation == RowOperation::cross_entropy || operation == RowOperation::cross_entropy_backward;
  return has_targets ? Reach::faults : Reach::operands;
}

std::optional<Work::Finished> RowsWork::begun(std::span<const Place> operands) const {
  const Dims& shape = operands[input].shape;
  if (!takes_prologue(operation) || last != shape.size() || operands[input].buffer == no_buffer)
    return std::nullopt;
  return Finished{input, product(std::span(shape.data() + first, shape.size() - first))};
}

void RowsWork::run_with_prologue(std::span<const Tensor> tensors, const BoundLoop& prologue) const {
  const Loop& loop = prologue.loop;
  const Tensor* tensor = prologue.tensors.data();
  const auto operand = [&](const Place& place) {
    return RowPrologue::Operand{*tensor, place.strides[0], place.strides[1],
                                place.role == Role::counter ? place.offset : 0};
  };
  std::vector<RowPrologue::Operand> inputs;
  std::vector<RowPrologue::Operand> outputs;
  std::vector<RowPrologue::Number> numbers;
  std::vector<Tensor> tables;
  for (const Place& place : loop.arguments) {
    if (place.role == Role::number)
      numbers.push_back({place.dtype, static_cast<std::uint64_t>(place.offset)});
    if (place.role == Role::table) tables.push_back(*tensor);
    if (place.moves()) inputs.push_back(operand(place));
    ++tensor;
  }
  for (const Place& place : std::span(loop.outputs).subspan(1)) {
    ++tensor;
    outputs.push_back(operand(place));
  }
  const RowPrologue given{
      &definition_after(loop, operation), loop.outputs[0].dtype, inputs, outputs, numbers, tables};
  run_rows(operation, operands_of(tensors), first, last, &given);
}

}  // namespace kiln::launch
