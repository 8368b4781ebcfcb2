#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <span>
#include <string>
#include <vector>

#include "kiln/api.h"

namespace kiln {

/// The most dimensions that a tensor can have.
inline constexpr int max_rank = 12;

/// An integer that is not a bool, so that a flag never passes for a dimension or an index.
template <class T>
concept Integer = std::integral<T> && !std::same_as<T, bool>;

/// A short list of integers: a shape, strides or dimensions. Made from `3`, `{2, 3}`, `{}`, a vector or a
/// span.
class KILN_API Dims {
 public:
  /// Two numbers for each dimension, which is what `pad` takes.
  static constexpr int capacity = 2 * max_rank;

  // Only the first `size_` values are ever read, and zeroing the rest would cost every small operation.
  Dims() {}  // NOLINT(modernize-use-equals-default)
  template <Integer T>
  Dims(T value) {
    push_back(static_cast<std::int64_t>(value));
  }
  Dims(std::initializer_list<std::int64_t> values) { append(values); }
  template <Integer T, std::size_t Extent>
  Dims(std::span<T, Extent> values) {
    append(values);
  }
  template <Integer T>
  Dims(const std::vector<T>& values) {
    append(values);
  }
  Dims(const Dims& other) { *this = other; }
  Dims& operator=(const Dims& other) {  // NOLINT(bugprone-unhandled-self-assignment): harmless here
    size_ = other.size_;
    for (int i = 0; i < size_; ++i) values_[i] = other.values_[i];
    return *this;
  }

  /// `count` copies of `value`.
  static Dims filled(int count, std::int64_t value) {
    Dims result;
    for (int i = 0; i < count; ++i) result.push_back(value);
    return result;
  }

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  std::int64_t operator[](std::int64_t i) const { return values_[i]; }
  std::int64_t& operator[](std::int64_t i) { return values_[i]; }
  std::int64_t back() const { return values_[size_ - 1]; }
  const std::int64_t* data() const { return values_; }
  const std::int64_t* begin() const { return values_; }
  const std::int64_t* end() const { return values_ + size_; }
  std::int64_t* begin() { return values_; }
  std::int64_t* end() { return values_ + size_; }
  std::vector<std::int64_t> to_vector() const { return {begin(), end()}; }

  void push_back(std::int64_t value) {
    if (size_ == capacity) throw_too_long();
    values_[size_++] = value;
  }
  void insert(std::int64_t position, std::int64_t value) {
    push_back(value);
    for (int i = size_ - 1; i > position; --i) values_[i] = values_[i - 1];
    values_[position] = value;
  }
  void erase(std::int64_t position) {
    --size_;
    for (std::int64_t i = position; i < size_; ++i) values_[i] = values_[i + 1];
  }

  friend bool operator==(const Dims& a, const Dims& b) {
    if (a.size_ != b.size_) return false;
    for (int i = 0; i < a.size_; ++i) {
      if (a.values_[i] != b.values_[i]) return false;
    }
    return true;
  }

 private:
  template <class Range>
  void append(const Range& values) {
    for (const auto value : values) push_back(static_cast<std::int64_t>(value));
  }
  [[noreturn]] static void throw_too_long();

  int size_ = 0;
  std::int64_t values_[capacity];
};

/// "[2, 3]".
KILN_API std::string to_string(const Dims& dims);
KILN_API std::ostream& operator<<(std::ostream& out, const Dims& dims);

/// A read-only argument made from a braced list, a vector or a span. It does not own its items.
template <class T>
class List : public std::span<const T> {
 public:
  List() = default;
  List(std::initializer_list<T> items) : std::span<const T>(items.begin(), items.size()) {}
  List(const std::vector<T>& items) : std::span<const T>(items) {}
  List(std::span<const T> items) : std::span<const T>(items) {}
};

}  // namespace kiln
