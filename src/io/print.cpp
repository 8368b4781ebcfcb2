// Tensors as text, character for character as PyTorch prints them.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <ostream>
#include <string>
#include <vector>

#include "core/capture.h"
#include "kiln/tensor.h"

namespace kiln {
namespace {

constexpr std::string_view opening = "tensor(";
constexpr int line_width = 80;
// A tensor with more elements shows only the ends of each dimension.
constexpr std::int64_t most_shown_in_full = 1000;
constexpr std::int64_t shown_at_each_end = 3;

bool is_abridged(const Tensor& tensor, std::int64_t dim) {
  return tensor.numel() > most_shown_in_full && tensor.size(dim) > 2 * shown_at_each_end;
}

/// Appends the shown elements under `part`, which is `whole` with its leading dimensions selected. Only these
/// are read, so printing a huge tensor costs no more than printing a small one.
template <class T>
void read_shown(const Tensor& whole, const Tensor& part, std::vector<T>& values) {
  const auto append = [&values](const Tensor& run) {
    const std::vector<T> more = run.to_vector<T>();
    values.insert(values.end(), more.begin(), more.end());
  };
  if (whole.numel() <= most_shown_in_full) return append(part);

  const std::int64_t size = part.size(0);
  const bool abridged = is_abridged(whole, whole.dim() - part.dim());
  if (part.dim() == 1) {
    if (!abridged) return append(part);
    append(part.narrow(0, 0, shown_at_each_end));
    return append(part.narrow(0, size - shown_at_each_end, shown_at_each_end));
  }
  for (std::int64_t i = 0; i < size; ++i) {
    if (abridged && i == shown_at_each_end) i = size - shown_at_each_end;
    read_shown(whole, part[i], values);
  }
}

template <class T>
std::vector<T> shown_values(const Tensor& tensor) {
  std::vector<T> values;
  read_shown(tensor, tensor.detach(), values);
  return values;
}

/// The shown elements as text, and the width to which they are padded.
struct Cells {
  std::vector<std::string> texts;
  std::size_t width = 1;
};

Cells integer_cells(const Tensor& tensor) {
  Cells cells;
  for (const std::int64_t value : shown_values<std::int64_t>(tensor)) {
    cells.texts.push_back(tensor.dtype() == bool_ ? (value != 0 ? "True" : "False") : std::to_string(value));
    cells.width = std::max(cells.width, cells.texts.back().size());
  }
  return cells;
}

/// Zeros, infinities and NaN have no say in the notation or the width.
bool is_ordinary(double value) { return std::isfinite(value) && value != 0; }

enum class Notation { whole, fixed, scientific };

Notation notation_for(const std::vector<double>& values) {
  double smallest = std::numeric_limits<double>::infinity();
  double largest = 0;
  bool all_whole = true;
  for (const double value : values) {
    if (!is_ordinary(value)) continue;
    smallest = std::min(smallest, std::abs(value));
    largest = std::max(largest, std::abs(value));
    all_whole = all_whole && value == std::ceil(value);
  }
  if (largest / smallest > 1e3 || largest > 1e8 || smallest < 1e-4) return Notation::scientific;
  return all_whole ? Notation::whole : Notation::fixed;
}

std::string float_text(double value, Notation notation) {
  if (std::isnan(value)) return "nan";
  if (std::isinf(value)) return value < 0 ? "-inf" : "inf";
  if (notation == Notation::whole) return fmt::format("{:.0f}.", value);
  if (notation == Notation::fixed) return fmt::format("{:.4f}", value);
  return fmt::format("{:.4e}", value);
}

Cells float_cells(const Tensor& tensor) {
  const std::vector<double> values = shown_values<double>(tensor);
  const Notation notation = notation_for(values);
  Cells cells;
  for (const double value : values) {
    cells.texts.push_back(float_text(value, notation));
    if (is_ordinary(value)) cells.width = std::max(cells.width, cells.texts.back().size());
  }
  return cells;
}

/// Lays cells out in nested brackets.
class BracketWriter {
 public:
  BracketWriter(const Tensor& tensor, std::string& out)
      : tensor_(tensor),
        cells_(tensor.is_floating_point() ? float_cells(tensor) : integer_cells(tensor)),
        out_(out) {}

  void write(std::int64_t dim) {
    if (dim == tensor_.dim()) return write_cell();
    const bool abridged = is_abridged(tensor_, dim);
    const std::int64_t items = abridged ? 2 * shown_at_each_end + 1 : tensor_.size(dim);
    out_ += '[';
    for (std::int64_t item = 0; item < items; ++item) {
      if (item > 0) write_separator(dim, item);
      if (abridged && item == shown_at_each_end) {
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
    const std::size_t cells_per_line = std::max<std::size_t>(1, (line_width - indent) / (cells_.width + 2));
    out_ += ',';
    if (inner_dims == 0 && item % cells_per_line != 0) {
      out_ += ' ';
    } else {
      out_.append(std::max<std::int64_t>(inner_dims, 1), '\n');
      out_.append(indent + 1, ' ');
    }
  }

  const Tensor& tensor_;
  Cells cells_;
  std::size_t next_ = 0;
  std::string& out_;
};

/// What the elements do not show.
std::vector<std::string> notes_on(const Tensor& tensor) {
  std::vector<std::string> notes;
  if (tensor.is_cuda()) notes.push_back(fmt::format("device='{}'", to_string(tensor.device())));

  const bool is_empty = tensor.numel() == 0;
  if (is_empty && tensor.dim() != 1) {
    const std::string list = to_string(tensor.shape());
    notes.push_back(fmt::format("size=({})", list.substr(1, list.size() - 2)));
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

void append_notes(const Tensor& tensor, std::string& out) {
  const std::size_t line_start = out.rfind('\n') + 1;
  // PyTorch counts the last line of elements as two characters longer than it is.
  std::size_t column = out.size() - line_start + 2;
  for (const std::string& note : notes_on(tensor)) {
    column += 2 + note.size();
    if (column > line_width) {
      out += ",\n" + std::string(opening.size(), ' ');
      column = opening.size() + note.size();
    } else {
      out += ", ";
    }
    out += note;
  }
}

}  // namespace

std::string to_string(const Tensor& tensor) {
  if (!tensor.defined()) return "None";
  check_host_may_read("print", tensor);
  std::string out(opening);
  if (tensor.numel() == 0) {
    out += "[]";
  } else {
    BracketWriter(tensor, out).write(0);
  }
  append_notes(tensor, out);
  return out + ')';
}

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) { return out << to_string(tensor); }

}  // namespace kiln
