#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace sim {

struct Token {
  std::string_view text;
  int line;
};

/// Splits PTX into words and punctuation, without comments and line information. The tokens point into
/// `text`.
std::vector<Token> tokenize(std::string_view text);

/// Reads tokens from left to right.
class Cursor {
 public:
  explicit Cursor(std::span<const Token> tokens) : rest_(tokens) {}

  bool done() const { return rest_.empty(); }
  int line() const { return done() ? 0 : rest_.front().line; }
  std::string_view peek(size_t ahead = 0) const { return ahead < rest_.size() ? rest_[ahead].text : ""; }
  std::string_view next();
  bool accept(std::string_view text);
  void expect(std::string_view text);
  int64_t integer();
  /// The tokens between the "{" at the cursor and its "}".
  std::span<const Token> braces();

 private:
  std::span<const Token> rest_;
};

/// The type of an operand. Bit types count as unsigned.
struct Type {
  enum Kind : uint8_t { unsigned_int, signed_int, floating, brain_float, predicate };
  Kind kind;
  int bits;

  bool operator==(const Type&) const = default;
  bool is_float() const { return kind == floating || kind == brain_float; }
  size_t bytes() const { return static_cast<size_t>(bits) / 8; }
  Type as_bits() const { return {unsigned_int, bits}; }
  Type doubled() const { return {kind, 2 * bits}; }
};

inline constexpr Type u32{Type::unsigned_int, 32};
inline constexpr Type u64{Type::unsigned_int, 64};
inline constexpr Type s32{Type::signed_int, 32};
inline constexpr Type f16{Type::floating, 16};
inline constexpr Type bf16{Type::brain_float, 16};
inline constexpr Type f32{Type::floating, 32};
inline constexpr Type f64{Type::floating, 64};
inline constexpr Type pred{Type::predicate, 32};

/// The type with a name such as "s32", if there is one.
std::optional<Type> type_named(std::string_view name);

bool is_number(std::string_view text);

/// The bits of a literal when it is used as a `type`.
uint64_t literal_bits(std::string_view text, bool negative, Type type);

}  // namespace sim
