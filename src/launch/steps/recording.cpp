#include "launch/steps/recording.h"

#include <algorithm>

#include "kiln/error.h"
#include "launch/kernels.h"
#include "launch/trace.h"

namespace kiln::launch {
namespace {

// A stand-in is a buffer's number in a range that no machine maps, so a stray use of it cannot go unnoticed.
constexpr std::uintptr_t first_stand_in = std::uintptr_t{1} << 62;
constexpr int stand_in_bits = 40;
constexpr std::size_t max_buffers = std::size_t{1} << (62 - stand_in_bits);

char* stand_in_of(std::size_t buffer) {
  return reinterpret_cast<char*>(first_stand_in +
                                 (buffer << stand_in_bits));  // NOLINT(performance-no-int-to-ptr)
}

std::optional<int> buffer_at(const void* address) {
  const auto number = reinterpret_cast<std::uintptr_t>(address);
  if (number >> 62 != 1) return std::nullopt;
  return static_cast<int>((number - first_stand_in) >> stand_in_bits);
}

class DeferredCall final : public Work {
 public:
  DeferredCall(std::string_view name, std::function<void(std::span<const Tensor>)> run, Reach reach)
      : name_(name), run_(std::move(run)), reach_(reach) {}

  std::string name() const override { return name_; }
  void run(std::span<const Tensor> tensors) const override { run_(tensors); }
  Reach reach() const override { return reach_; }

 private:
  std::string name_;
  std::function<void(std::span<const Tensor>)> run_;
  Reach reach_;
};

}  // namespace

void* Recording::stand_in_address(std::size_t bytes) {
  if (bytes >> stand_in_bits != 0)
    throw OutOfMemoryError(
        fmt::format("out of memory on {}: a step asked for {} bytes", to_string(device), bytes));
  if (buffers.size() >= max_buffers) fail("Graph", "a step may use at most {} tensors", max_buffers);
  buffers.push_back({.bytes = bytes});
  return stand_in_of(buffers.size() - 1);
}

void Recording::note_held(const void* stand_in, void* memory) {
  // The storage itself may go at any time, while the capture's pool keeps the memory.
  const int buffer = *buffer_at(stand_in);
  set_memory(buffer, borrow("Graph", memory, buffers[buffer].bytes, 1, uint8, device, {}));
}

void Recording::set_memory(int buffer, const Tensor& memory) {
  Storage* storage = impl(kept_.emplace_back(memory)).storage;
  buffers[buffer].storage = storage;
  buffers[buffer].is_visible = true;
  outside_[storage] = buffer;
}

void Recording::hold_storages() {
  std::vector<bool> is_used(buffers.size());
  for (const Step& step : steps)
    for_each_place(step, [&](const Place& place) { is_used[place.buffer] = true; });
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i].storage == nullptr) continue;
    if (is_used[i]) {
      kept_.push_back(hold(*buffers[i].storage));
    } else {
      buffers[i] = {};
    }
  }
}

bool Recording::has_written_aliases() const {
  std::vector<bool> is_written(buffers.size());
  for (const Step& step : steps) {
    for_each_place(step, [&](const Place& place) {
      is_written[place.buffer] = is_written[place.buffer] || place.is_written;
    });
  }
  std::vector<std::pair<std::uintptr_t, std::size_t>> starts;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i].storage != nullptr)
      starts.emplace_back(reinterpret_cast<std::uintptr_t>(buffers[i].storage->data()), i);
  }
  std::sort(starts.begin(), starts.end());
  std::uintptr_t end = 0;
  std::uintptr_t written_end = 0;
  for (const auto& [start, i] : starts) {
    if (start < (is_written[i] ? end : written_end)) return true;
    end = std::max(end, start + buffers[i].bytes);
    if (is_written[i]) written_end = std::max(written_end, start + buffers[i].bytes);
  }
  return false;
}

int Recording::buffer_of(Storage& storage) {
  if (const std::optional<int> made = buffer_at(storage.data())) return *made;
  const auto [entry, is_new] = outside_.try_emplace(&storage, static_cast<int>(buffers.size()));
  if (is_new) buffers.push_back({.bytes = storage.bytes(), .storage = &storage, .is_visible = true});
  return entry->second;
}

Place Recording::place_of(const Tensor& tensor) {
  if (!tensor.defined()) return {.is_absent = true};
  const TensorImpl& self = impl(tensor);
  return {.dtype = self.dtype,
          .buffer = self.numel == 0 ? no_buffer : buffer_of(*self.storage),
          .offset = self.offset,
          .shape = self.shape,
          .strides = self.strides};
}

Tensor Recording::tensor_at(const Place& place) const {
  if (place.buffer == no_buffer) return tensor_on(nullptr, 0, place, device);
  const Buffer& buffer = buffers[place.buffer];
  if (buffer.storage != nullptr) return tensor_on(buffer.storage, 0, place, device);
  const Tensor memory = borrow("schedule", stand_in_of(place.buffer), buffer.bytes, 1, uint8, device, {});
  return tensor_on(impl(memory).storage, 0, place, device);
}

void Recording::add(Step step) {
  step.is_general = thread_options().general_only;
  step.is_recomputed = is_recomputing;
  step.id = steps_made_++;
  step.origin = origin;
  if (step.loop) step.loop->parts.front().step = step.id;
  steps.push_back(std::move(step));
}

void Recording::add(std::shared_ptr<const Work> work, std::span<const Given> tensors) {
  Step step{.reach = work->reach()};
  step.operands.reserve(tensors.size());
  for (const Given& given : tensors) {
    if (given.tensor->defined()) {
      Storage& storage = *impl(*given.tensor).storage;
      check_has_values("Graph", storage);
      Capture::of_thread()->keep(storage);
    }
    Place& place = step.operands.emplace_back(place_of(*given.tensor));
    place.role = given.is_read ? Role::input : Role::output;
    place.is_written = given.is_written;
  }
  step.work = std::move(work);
  add(std::move(step));
}

void Recording::note_kernel(const Definition& definition, const Signature& signature,
                            const jit::Variant& variant) {
  const jit::Variant own = variant.on(device.is_cuda() ? jit::Platform::cuda : jit::Platform::cpu);
  if (!is_loaded(definition, signature, own, device))
    needed_kernels.push_back({&definition, signature, own, origin});
}

Tensor tensor_on(Storage* storage, std::int64_t start, const Place& place, Device device) {
  if (place.is_absent || place.role == Role::number || place.role == Role::counter) return {};
  if (place.buffer == no_buffer) return allocate_strided(place.shape, place.strides, place.dtype, device);
  const std::int64_t offset = start / element_size(place.dtype) + place.offset;
  auto* result =
      new TensorImpl(storage, place.dtype, place.shape, place.strides, offset, product(place.shape));
  storage->retain();
  return result->adopt();
}

Tensor hold(Storage& storage) {
  return tensor_on(&storage, 0, {.dtype = uint8, .buffer = 0, .shape = storage.bytes(), .strides = 1},
                   storage.device());
}

bool defer(std::string_view name, List<Given> tensors, std::function<void(std::span<const Tensor>)> run,
           Reach reach) {
  Recording* recording = Recording::keeping();
  if (recording != nullptr)
    recording->add(std::make_shared<DeferredCall>(name, std::move(run), reach), tensors);
  return recording != nullptr;
}

}  // namespace kiln::launch
