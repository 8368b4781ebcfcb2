#include "launch/steps/call_record.h"

#include <algorithm>

#include "launch/steps/traits.h"
#include "launch/trace.h"
#include "launch/warm/notes.h"

namespace kiln::launch {
namespace {

Dims strides_over(const Dims& shape, Layout layout) {
  Dims strides = shape;
  for (int d = 0; d < shape.size(); ++d) strides[d] = shape[d] == 1 ? 0 : layout.broadcast_stride(shape, d);
  return strides;
}

template <class T>
std::string_view bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(T)};  // NOLINT(bugprone-sizeof-expression)
}

}  // namespace

class CallRecord::TemplateLaunch final : public Work {
 public:
  TemplateLaunch(const Call& call, const Geometry& geometry, std::span<const std::byte> own)
      : definition_(call.definition_),
        device_(call.stream_.device()),
        signature_(call.signature_),
        numbers_(call.numbers_, call.numbers_ + call.number_count_),
        is_serial_(call.is_serial_),
        geometry_(geometry),
        own_(own.begin(), own.end()) {}

  std::string name() const override { return full_name(definition_); }
  /// Nothing tells what a template's source does.
  Reach reach() const override { return Reach::faults; }

  std::string identity() const override {
    std::string text(bytes_of(&definition_));
    text.append(bytes_of(signature_)).append(reinterpret_cast<const char*>(own_.data()), own_.size());
    for (const std::uint64_t number : numbers_) text.append(bytes_of(number));
    return text;
  }

  void run(std::span<const Tensor> tensors) const override {
    Call call(definition_, device_);
    for (const Tensor& tensor : tensors) call.table(tensor);
    for (const std::uint64_t number : numbers_) call.numbers_[call.number_count_++] = number;
    call.signature_ = signature_;
    call.is_serial_ = is_serial_;
    call.launch_template(geometry_, own_);
  }

 private:
  const Definition& definition_;
  Device device_;
  Signature signature_;
  std::vector<std::uint64_t> numbers_;
  bool is_serial_;
  Geometry geometry_;
  std::vector<std::byte> own_;
};

Place CallRecord::place_in_slot(Recording& recording, const Call& call, int slot, int& numbers) {
  Place place{.role = call.signature_.role(slot), .dtype = call.signature_.dtype(slot)};
  place.is_written = place.role == Role::output;
  if (place.role == Role::number) place.offset = static_cast<std::int64_t>(call.numbers_[numbers++]);
  if (place.role == Role::number || place.role == Role::counter) return place;
  const TensorImpl& tensor = *call.tensors_[slot];
  if (tensor.numel != 0) place.buffer = recording.buffer_of(*tensor.storage);
  place.offset = tensor.offset;
  place.shape = tensor.shape;
  place.strides = tensor.strides;
  return place;
}

void CallRecord::keep(Recording& recording, const Call& call, const Dims& shape,
                      std::optional<DimMask> reduced) {
  const Definition& definition = call.definition_;
  const Signature& signature = call.signature_;
  note_use(definition, signature);
  for (int d = 0; d < shape.size(); ++d) {
    if (shape[d] == 0 && !has_dim(reduced.value_or(0), d)) return;
  }
  const Traits& traits = traits_of(definition, signature);
  // The operation that runs a user's source explains the compiler's errors, so they must come now.
  if (!definition.kind.empty() && !traits.is_joinable) {
    Space space;
    classify(shape, call.views(), call.input_count_, reduced, space);
    find_kernel(definition, signature, thread_options().general_only ? jit::Variant{} : space.variant,
                recording.device);
  }

  Step step{.loop = Loop{.shape = shape,
                         .reduced = reduced,
                         .is_serial = call.is_serial_,
                         .has_slices = call.has_slices_,
                         .definition = &definition,
                         .signature = signature},
            .reach = traits.may_fault ? Reach::faults : Reach::operands};
  Loop& loop = *step.loop;
  Part& part = loop.parts.emplace_back(Part{&definition, signature});
  loop.arguments.reserve(signature.size());
  int numbers = 0;
  int tables = 0;
  const View* view = call.views_;
  for (int slot = 0; slot < signature.size(); ++slot) {
    Place place = place_in_slot(recording, call, slot, numbers);
    if (place.role == Role::table) place.is_written = (traits.written_tables >> tables++ & 1) != 0;
    if (place.moves()) {
      const auto start = static_cast<std::int64_t>(view->start);
      if (place.role == Role::counter) {
        place.offset = start;
      } else {
        place.offset += (start - reinterpret_cast<std::intptr_t>(call.tensors_[slot]->data())) /
                        element_size(place.dtype);
      }
      place.shape = shape;
      place.strides = strides_over(shape, view++->layout);
    }
    if (place.role == Role::output) {
      loop.results.push_back({0, static_cast<int>(loop.outputs.size())});
      loop.outputs.push_back(place);
    } else {
      part.arguments.push_back({Source::no_part, static_cast<int>(loop.arguments.size())});
      loop.arguments.push_back(place);
    }
  }
  recording.add(std::move(step));
}

void CallRecord::keep(Recording& recording, const Call& call, const Geometry& geometry,
                      std::span<const std::byte> own) {
  if (!call.definition_.kind.empty()) find_kernel(call.definition_, call.signature_, {}, recording.device);
  Step step{.work = std::make_shared<TemplateLaunch>(call, geometry, own)};
  step.reach = step.work->reach();
  int numbers = 0;
  for (int slot = 0; slot < call.signature_.size(); ++slot) {
    Place place = place_in_slot(recording, call, slot, numbers);
    if (place.role != Role::table) continue;
    // A template that names no written table may write any.
    place.is_written = call.written_tables_ == 0 || (call.written_tables_ >> slot & 1) != 0;
    step.operands.push_back(place);
  }
  recording.add(std::move(step));
}

void CallRecord::run(const Loop& loop, std::span<char* const> addresses, Device device) {
  Call call(*loop.definition, device);
  const auto add = [&](const Place& place) {
    const std::uint64_t word = word_of(place, addresses);
    if (place.role == Role::number) {
      call.numbers_[call.number_count_++] = word;
    } else if (place.role == Role::table) {
      call.tables_[call.table_count_++] =
          reinterpret_cast<const void*>(word);  // NOLINT(performance-no-int-to-ptr)
    } else {
      call.views_[call.view_count_++] = {
          word, {&loop.shape, &place.strides}, place.dtype, place.role == Role::counter};
    }
  };
  std::for_each(loop.arguments.begin(), loop.arguments.end(), add);
  call.input_count_ = call.view_count_;
  std::for_each(loop.outputs.begin(), loop.outputs.end(), add);
  call.signature_ = loop.signature;
  call.is_serial_ = loop.is_serial;
  call.has_slices_ = loop.has_slices;
  call.run(loop.shape, loop.reduced);
}

}  // namespace kiln::launch
