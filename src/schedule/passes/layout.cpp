// Keeps the temporaries of a convolutional stretch in channels-last, which the convolutions would otherwise
// convert to and from at every layer. The format spreads from their images through the steps between them.

#include <algorithm>
#include <map>

#include "launch/steps/convolution_work.h"
#include "schedule/order.h"
#include "schedule/passes.h"
#include "schedule/places.h"
#include "schedule/restride.h"

namespace kiln::schedule {
namespace {

/// A buffer that is read as contiguous images. Its size gives the channels.
struct Images {
  DType dtype;
  std::int64_t batch;
  std::int64_t pixels;
};

class Spread {
 public:
  Spread(const Plan& plan, const Order& order) : plan_(plan), order_(order) {}

  std::map<int, Images> from_convolutions() {
    for (const Step& step : plan_.steps()) {
      if (step.bare<launch::ConvolutionWork>() != nullptr) through_work(step);
    }
    while (!pending_.empty()) {
      const int buffer = pending_.back();
      pending_.pop_back();
      for (const int user : order_.users(buffer)) {
        const Step& step = plan_.steps()[user];
        step.is_loop() ? through_loop(*step.loop, buffer) : through_work(step);
      }
    }
    return std::move(found_);
  }

 private:
  void add(const Place& place, std::int64_t batch, std::int64_t pixels) {
    if (!plan_.is_temporary(place) ||
        plan_.buffer(place).bytes % (batch * pixels * element_size(place.dtype)) != 0)
      return;
    if (pixels > 1 && found_.emplace(place.buffer, Images{place.dtype, batch, pixels}).second)
      pending_.push_back(place.buffer);
  }

  void through_work(const Step& step) {
    for (std::size_t i = 0; i < step.operands.size(); ++i) {
      const Place& place = step.operands[i];
      if (step.work->takes_either_format(static_cast<int>(i)) && place.buffer != no_buffer &&
          place.shape.size() == 4 && is_contiguous(place.shape, place.strides))
        add(place, place.shape[0], place.shape[2] * place.shape[3]);
    }
  }

  /// To the operands that move as one in the buffer does, apart from the first dimension, as `cat`'s do.
  void through_loop(const Loop& loop, int buffer) {
    const Images images = found_.at(buffer);
    for_each_operand(loop, [&](const Place& known) {
      if (known.buffer != buffer || !known.moves() || known.shape.size() < 3) return;
      for_each_operand(loop, [&](const Place& other) {
        if (other.moves() &&
            std::equal(known.strides.begin() + 1, known.strides.end(), other.strides.begin() + 1))
          add(other, images.batch, images.pixels);
      });
    });
  }

  const Plan& plan_;
  const Order& order_;
  std::map<int, Images> found_;
  std::vector<int> pending_;
};

bool make_channels_last(Plan& plan, const Order& order, int buffer, const Images& images) {
  const auto count =
      static_cast<std::int64_t>(plan.recording.buffers[buffer].bytes / element_size(images.dtype));
  const std::int64_t channels = count / (images.batch * images.pixels);
  if (channels == 1) return false;
  const Place from{.dtype = images.dtype,
                   .buffer = buffer,
                   .shape = {images.batch, channels, images.pixels},
                   .strides = {channels * images.pixels, images.pixels, 1}};
  Place to = from;
  to.strides = {channels * images.pixels, 1, channels};
  std::vector<Step> rewritten;
  for (const int user : order.users(buffer)) {
    std::optional<Step> step = restrided(plan.steps()[user], from, to, true, Restride::as_images);
    if (!step) {
      plan.note([&] {
        return fmt::format("left {} contiguous for [{}]", to_string(from.shape), name_of(plan.steps()[user]));
      });
      return false;
    }
    rewritten.push_back(std::move(*step));
  }
  for (std::size_t i = 0; i < rewritten.size(); ++i)
    plan.steps()[order.users(buffer)[i]] = std::move(rewritten[i]);
  return true;
}

}  // namespace

void choose_layouts(Plan& plan) {
  const auto convolves = [](const Step& step) { return step.bare<launch::ConvolutionWork>() != nullptr; };
  if (std::none_of(plan.steps().begin(), plan.steps().end(), convolves)) return;
  const Order order(plan);
  for (const auto& [buffer, images] : Spread(plan, order).from_convolutions())
    plan.changes += make_channels_last(plan, order, buffer, images) ? 1 : 0;
  if (plan.changes != 0)
    plan.note([&] { return fmt::format("made {} temporaries channels-last", plan.changes); });
}

}  // namespace kiln::schedule
