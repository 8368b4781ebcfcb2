#include "launch/warm/shapes.h"

#include <fmt/core.h>

#include <charconv>

#include "kiln/error.h"
#include "launch/warm/notes.h"

namespace kiln::launch {
namespace {

using backend::Convolution;
using backend::Gemm;
using backend::GemmOperand;

/// In the order of `ConvolutionPass`.
constexpr std::string_view pass_words[] = {"shape forward", "shape input_gradient", "shape weight_gradient"};
constexpr std::string_view product_word = "shape product";
constexpr std::string_view accumulates_word = " accumulates";

/// Appends each field to the text.
struct Writer {
  std::string text;

  void operator()(std::string_view label, std::int64_t value, std::int64_t /*least*/ = 0) {
    text += fmt::format("{}{}", label, value);
  }
};

/// Takes each field from the text. The bound on a number keeps products of two within 64 bits.
struct Reader {
  std::string_view rest;
  bool is_sound = true;

  bool accept(std::string_view label) {
    const bool is_there = rest.starts_with(label);
    if (is_there) rest.remove_prefix(label.size());
    return is_there;
  }
  void operator()(std::string_view label, std::int64_t& value, std::int64_t least = 1) {
    is_sound = is_sound && accept(label);
    const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), value);
    rest.remove_prefix(end - rest.data());
    is_sound = is_sound && error == std::errc() && value >= least && value <= INT32_MAX;
  }
  void operator()(std::string_view label, bool& flag) {
    is_sound = is_sound && accept(label);
    flag = accept("1");
    is_sound = is_sound && (flag || accept("0"));
  }
  bool has_read_all() const { return is_sound && rest.empty(); }
};

template <class Field>
void visit_fields(Convolution& c, Field& field) {
  const auto pair = [&](std::string_view label, backend::Extent& extent, std::int64_t least) {
    field(label, extent[0], least);
    field("x", extent[1], least);
  };
  field(" batch=", c.batch);
  field(" in=", c.in_channels);
  field(" out=", c.out_channels);
  field(" groups=", c.groups);
  pair(" image=", c.input, 1);
  pair(" kernel=", c.kernel, 1);
  pair(" stride=", c.stride, 1);
  pair(" padding=", c.padding, 0);
  pair(" dilation=", c.dilation, 1);
  field(" channels_last=", c.channels_last);
}

template <class Field>
void visit_fields(Gemm& gemm, bool& has_bias, Field& field) {
  const auto layout = [&](std::string_view label, GemmOperand& operand) {
    field(label, operand.transposed);
    field(",", operand.leading);
    field(",", operand.batch_stride, 0);
  };
  field(" batch=", gemm.batch);
  field(" m=", gemm.m);
  field(" n=", gemm.n);
  field(" k=", gemm.k);
  layout(" a=", gemm.a);
  layout(" b=", gemm.b);
  layout(" out=", gemm.out);
  field(" bias=", has_bias);
}

/// Blocks from the stream's cache, which therefore holds enough for the real work afterwards.
class Scratch {
 public:
  Scratch(backend::Stream& stream, DType dtype) : stream_(stream), dtype_(dtype) {}

  /// The count is a `double` because a manifest's sizes can multiply to anything.
  char* take(double elements) {
    if (elements > INT32_MAX) throw OutOfMemoryError("too large to rehearse");
    const backend::Allocation made =
        backend::allocate(static_cast<std::size_t>(elements) * element_size(dtype_), stream_);
    blocks_.emplace_back(made.block, backend::release);
    return static_cast<char*>(made.data);
  }

 private:
  backend::Stream& stream_;
  DType dtype_;
  std::vector<std::unique_ptr<backend::Block, void (*)(backend::Block*)>> blocks_;
};

double product_of(std::int64_t a, std::int64_t b, const backend::Extent& extent) {
  return static_cast<double>(a * b) * static_cast<double>(extent[0] * extent[1]);
}

void rehearse_convolution(backend::Stream& stream, Convolution c, Reader& reader) {
  visit_fields(c, reader);
  c.accumulates = reader.accept(accumulates_word);
  if (!reader.has_read_all() || c.in_channels % c.groups != 0 || c.out_channels % c.groups != 0) return;
  for (int axis = 0; axis < 2; ++axis) {
    const std::int64_t room =
        c.input[axis] + 2 * c.padding[axis] - c.dilation[axis] * (c.kernel[axis] - 1) - 1;
    if (room < 0 || room >= INT32_MAX) return;
    c.output[axis] = room / c.stride[axis] + 1;
  }
  Scratch scratch(stream, c.dtype);
  const backend::ConvolutionData data{
      scratch.take(product_of(c.batch, c.in_channels, c.input)),
      scratch.take(product_of(c.out_channels, c.in_channels / c.groups, c.kernel)),
      scratch.take(product_of(c.batch, c.out_channels, c.output))};
  backend::cuda::submit_convolution(stream, c, data);
}

void rehearse_product(backend::Stream& stream, Gemm gemm, Reader& reader) {
  bool has_bias = false;
  visit_fields(gemm, has_bias, reader);
  if (!reader.has_read_all() || !backend::cuda::has_gemm(gemm.dtype)) return;
  if (gemm.out.transposed || (gemm.batch > 1 && gemm.out.batch_stride < gemm.m * gemm.out.leading)) return;
  Scratch scratch(stream, gemm.dtype);
  const auto provide = [&](GemmOperand& operand, std::int64_t rows, std::int64_t columns) {
    if (operand.transposed) std::swap(rows, columns);
    if (operand.leading < columns) return false;
    const std::int64_t span =
        (gemm.batch - 1) * operand.batch_stride + (rows - 1) * operand.leading + columns;
    operand.data = scratch.take(static_cast<double>(span));
    return true;
  };
  if (!provide(gemm.a, gemm.m, gemm.k) || !provide(gemm.b, gemm.k, gemm.n) ||
      !provide(gemm.out, gemm.m, gemm.n))
    return;
  if (has_bias) gemm.bias = scratch.take(static_cast<double>(gemm.n));
  backend::cuda::submit_gemm(stream, gemm);
}

void rehearse(backend::Stream& stream, const ManifestEntry& entry) {
  if (entry.signature.size() == 0) return;
  const DType dtype = entry.signature.dtype(0);
  Reader reader{entry.variant};
  if (reader.accept(product_word)) return rehearse_product(stream, {.dtype = dtype}, reader);
  for (std::size_t pass = 0; pass < std::size(pass_words); ++pass) {
    if (!reader.accept(pass_words[pass])) continue;
    return rehearse_convolution(stream, {.pass = static_cast<backend::ConvolutionPass>(pass), .dtype = dtype},
                                reader);
  }
}

}  // namespace

void note_shape(const Definition& definition, Convolution convolution) {
  Writer writer{std::string(pass_words[static_cast<int>(convolution.pass)])};
  visit_fields(convolution, writer);
  if (convolution.accumulates) writer.text += accumulates_word;
  note_hint(definition, convolution.dtype, writer.text);
}

void note_shape(const Definition& definition, const Gemm& gemm, bool has_bias) {
  Gemm fields = gemm;
  Writer writer{std::string(product_word)};
  visit_fields(fields, has_bias, writer);
  note_hint(definition, gemm.dtype, writer.text);
}

void rehearse_shapes(const Manifest& manifest, Device gpu) {
  backend::Stream& stream = backend::current_stream(gpu);
  for (const std::string& line : manifest.lines()) {
    try {
      rehearse(stream, parse_manifest_entry(line));
    } catch (const OutOfMemoryError&) {
      continue;  // It was recorded on a larger machine, and cannot be met on this one.
    }
  }
  stream.synchronize();
}

}  // namespace kiln::launch
