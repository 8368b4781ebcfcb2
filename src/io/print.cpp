// Tensors as text, character for character as PyTorch prints them.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <mutex>
#include <ostream>
#include <string>
#include <vector>

#include "core/capture.h"
#include "io/input.h"
#include "kiln/tensor.h"

namespace kiln {
namespace {

constexpr std::string_view opening = "tensor(";

struct PrintStyle {
  bool abridges(const Tensor& tensor) const { return static_cast<double>(tensor.numel()) > threshold; }
  bool abridges(const Tensor& tensor, std::int64_t dim) const {
    return abridges(tensor) && tensor.size(dim) - edge_items > edge_items;
  }

  int precision = 4;
  /// A tensor with more elements shows only the ends of each dimension.
  double threshold = 1000;
  std::int64_t edge_items = 3;
  std::int64_t line_width = 80;
  std::optional<bool> is_scientific{};
};

constinit std::mutex print_style_mutex;
constinit PrintStyle chosen_print_style;

/// Appends the shown elements under `part`, which is `whole` with its leading dimensions selected. Only these
/// are read, so printing a huge tensor costs no more than printing a small one.
template <class T>
void read_shown(const PrintStyle& style, const Tensor& whole, const Tensor& part, std::vector<T>& values) {
  const auto append = [&values](const Tensor& run) {
    const std::vector<T> more = run.to_vector<T>();
    values.insert(values.end(), more.begin(), more.end());
  };
  if (!style.abridges(whole) || whole.dim() == 0) return append(part);

  const std::int64_t size = part.size(0);
  const bool abridged = style.abridges(whole, whole.dim() - part.dim());
  if (part.dim() == 1) {
    if (!abridged) return append(part);
    append(part.narrow(0, 0, style.edge_items));
    return append(part.narrow(0, size - style.edge_items, style.edge_items));
  }
  for (std::int64_t i = 0; i < size; ++i) {
    if (abridged && i == style.edge_items) i = size - style.edge_items;
    read_shown(style, whole, part[i], values);
  }
}

template <class T>
std::vector<T> shown_values(const PrintStyle& style, const Tensor& tensor) {
  std::vector<T> values;
  read_shown(style, tensor, tensor.detach(), values);
  return values;
}

/// The shown elements as text, and the width to which they are padded.
struct Cells {
  std::vector<std::string> texts;
  std::size_t width = 1;
};

Cells integer_cells(const PrintStyle& style, const Tensor& tensor) {
  Cells cells;
  for (const std::int64_t value : shown_values<std::int64_t>(style, tensor)) {
    cells.texts.push_back(tensor.dtype() == bool_ ? (value != 0 ? "True" : "False") : std::to_string(value));
    cells.width = std::max(cells.width, cells.texts.back().size());
  }
  return cells;
}

/// Zeros, infinities and NaN have no say in the notation or the width.
bool is_ordinary(double value) { return std::isfinite(value) && value != 0; }

enum class Notation { whole, fixed, scientific };

Notation notation_for(const PrintStyle& style, const std::vector<double>& values) {
  double smallest = std::numeric_limits<double>::infinity();
  double largest = 0;
  bool all_whole = true;
  for (const double value : values) {
    if (!is_ordinary(value)) continue;
    smallest = std::min(smallest, std::abs(value));
    largest = std::max(largest, std::abs(value));
    all_whole = all_whole && value == std::ceil(value);
  }
  if (largest != 0 &&
      style.is_scientific.value_or(largest / smallest > 1e3 || largest > 1e8 || smallest < 1e-4))
    return Notation::scientific;
  return all_whole ? Notation::whole : Notation::fixed;
}

std::string float_text(double value, Notation notation, int precision) {
  if (std::isnan(value)) return "nan";
  if (std::isinf(value)) return value < 0 ? "-inf" : "inf";
  if (notation == Notation::whole) return fmt::format("{:.0f}.", value);
  if (notation == Notation::fixed) return fmt::format("{:.{}f}", value, precision);
  return fmt::format("{:.{}e}", value, precision);
}

Cells float_cells(const PrintStyle& style, const Tensor& tensor) {
  const std::vector<double> values = shown_values<double>(style, tensor);
  const Notation notation = notation_for(style, values);
  Cells cells;
  for (const double value : values) {
    cells.texts.push_back(float_text(value, notation, style.precision));
    if (is_ordinary(value)) cells.width = std::max(cells.width, cells.texts.back().size());
  }
  return cells;
}

/// Lays cells out in nested brackets.
class BracketWriter {
 public:
  BracketWriter(const PrintStyle& style, const Tensor& tensor, std::string& out)
      : style_(style),
        tensor_(tensor),
        cells_(tensor.is_floating_point() ? float_cells(style, tensor) : integer_cells(style, tensor)),
        out_(out) {}

  void write(std::int64_t dim) {
    if (dim == tensor_.dim()) return write_cell();
    const bool abridged = style_.abridges(tensor_, dim);
    const std::int64_t items = abridged ? 2 * style_.edge_items + 1 : tensor_.size(dim);
    out_ += '[';
    for (std::int64_t item = 0; item < items; ++item) {
      if (item > 0) write_separator(dim, item);
      if (abridged && item == style_.edge_items) {
        out_ += dim + 1 == tensor_.dim() ? " ..." : "...";
      } else {
        write(dim + 1);
      }
    }
    out_ += ']';
  }

 private:
  void write_cell() {
    const std::string& text = cells_.texts[next_++];
    out_.append(cells_.width - std::min(cells_.width, text.size()), ' ');
    out_ += text;
  }

  void write_separator(std::int64_t dim, std::int64_t item) {
    const std::size_t indent = opening.size() + dim;
    const std::int64_t inner_dims = tensor_.dim() - dim - 1;
    const std::int64_t room = style_.line_width - static_cast<std::int64_t>(indent);
    const std::int64_t cells_per_line =
        std::max<std::int64_t>(1, room / static_cast<std::int64_t>(cells_.width + 2));
    out_ += ',';
    if (inner_dims == 0 && item % cells_per_line != 0) {
      out_ += ' ';
    } else {
      out_.append(std::max<std::int64_t>(inner_dims, 1), '\n');
      out_.append(indent + 1, ' ');
    }
  }

  const PrintStyle& style_;
  const Tensor& tensor_;
  Cells cells_;
  std::size_t next_ = 0;
  std::string& out_;
};

/// What the elements do not show.
std::vector<std::string> notes_on(const PrintStyle& style, const Tensor& tensor) {
  std::vector<std::string> notes;
  if (tensor.is_cuda()) notes.push_back(fmt::format("device='{}'", to_string(tensor.device())));

  const bool is_empty = tensor.numel() == 0;
  if (is_empty ? tensor.dim() != 1 : style.edge_items == 0) {
    const std::string list = to_string(tensor.shape());
    notes.push_back(
        fmt::format("size=({}{})", list.substr(1, list.size() - 2), tensor.dim() == 1 ? "," : ""));
  }
  const DType dtype = tensor.dtype();
  const bool is_evident = dtype == float32 || (!is_empty && (dtype == int64 || dtype == bool_));
  if (!is_evident) notes.push_back(fmt::format("dtype=torch.{}", to_string(dtype)));

  if (const std::string maker = tensor.grad_fn_name(); !maker.empty()) {
    notes.push_back(fmt::format("grad_fn=<{}>", maker));
  } else if (tensor.requires_grad()) {
    notes.emplace_back("requires_grad=True");
  }
  return notes;
}

void append_notes(const PrintStyle& style, const Tensor& tensor, std::string& out) {
  const std::size_t line_start = out.rfind('\n') + 1;
  // PyTorch counts the last line of elements as two characters longer than it is.
  std::size_t column = out.size() - line_start + 2;
  for (const std::string& note : notes_on(style, tensor)) {
    column += 2 + note.size();
    if (column > static_cast<std::size_t>(style.line_width)) {
      out += ",\n" + std::string(opening.size(), ' ');
      column = opening.size() + note.size();
    } else {
      out += ", ";
    }
    out += note;
  }
}

}  // namespace

void set_printoptions(const PrintOptions& options) {
  constexpr OpName op = "set_printoptions";
  const std::lock_guard lock(print_style_mutex);
  PrintStyle style = options.profile ? PrintStyle() : chosen_print_style;
  if (options.profile == "short") {
    style = {.precision = 2, .edge_items = 2};
  } else if (options.profile == "full") {
    style.threshold = std::numeric_limits<double>::infinity();
  } else if (options.profile && options.profile != "default") {
    fail(op, "profile must be default, short or full, got {}", io::excerpt(*options.profile));
  }
  style = {options.precision.value_or(style.precision), options.threshold.value_or(style.threshold),
           options.edgeitems.value_or(style.edge_items), options.linewidth.value_or(style.line_width),
           options.sci_mode};
  // No float64 has more digits after its point.
  constexpr int most_digits = 1074;
  if (style.precision < 0 || style.precision > most_digits)
    fail(op, "precision must be from 0 to {}, got {}", most_digits, style.precision);
  if (style.edge_items < 0 || style.line_width < 0)
    fail(op, "edgeitems and linewidth cannot be negative, got {} and {}", style.edge_items, style.line_width);
  chosen_print_style = style;
}

std::string to_string(const Tensor& tensor) {
  if (!tensor.defined()) return "None";
  check_host_may_read("print", tensor);
  std::unique_lock lock(print_style_mutex);
  const PrintStyle style = chosen_print_style;
  lock.unlock();
  std::string out(opening);
  if (tensor.numel() == 0) {
    out += "[]";
  } else if (style.edge_items == 0 && tensor.dim() > 0 && style.abridges(tensor)) {
    out += "[...]";
  } else {
    BracketWriter(style, tensor, out).write(0);
  }
  append_notes(style, tensor, out);
  return out + ')';
}

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) { return out << to_string(tensor); }

}  // namespace kiln
