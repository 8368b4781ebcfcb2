// What an exported graph asserts about its sizes and its data.

#include "core/errors.h"
#include "io/input.h"
#include "table/entries/families.h"

namespace kiln::table {
namespace {

Value assert_true(const Args& a) {
  const Value& condition = a.value("input");
  if (!(condition.is_tensor() ? condition.tensor().item<bool>() : a.real("input") != 0))
    fail(a.name(), "the model's own check failed: {}", io::excerpt(a.text("assert_msg")));
  return {};
}

Value assert_within(const Args& a) {
  const std::int64_t size = a.integer("size");
  const std::int64_t least = a.optional_integer("min").value_or(a.name().ends_with("for_size") ? 0 : size);
  const std::int64_t most = a.optional_integer("max").value_or(size);
  if (size < least) fail(a.name(), "a size must be at least {}, got {}", least, size);
  if (size > most) fail(a.name(), "a size must be at most {}, got {}", most, size);
  return {};
}

constexpr Entry assertions_list[] = {
    {"_assert_scalar(input, assert_msg)", aten, [](const Args& a) { return assert_true(a); },
     "input=True, assert_msg='holds'"},
    {"_assert_async(input, assert_msg='a tensor is false')", aten,
     [](const Args& a) { return assert_true(a); }, "input=positive[1]"},
    {"sym_constrain_range(size, *, min=None, max=None)", aten, [](const Args& a) { return assert_within(a); },
     "size=n, min=0"},
    {"sym_constrain_range_for_size(size, *, min=None, max=None)", aten,
     [](const Args& a) { return assert_within(a); }, "size=n"},
};

}  // namespace

std::span<const Entry> assertions_entries() { return assertions_list; }

}  // namespace kiln::table
