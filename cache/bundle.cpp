#include "cache/bundle.h"

#include <algorithm>
#include <stdexcept>
#include <tuple>

#include "cache/fields.h"

namespace kiln::cache {
namespace {

constexpr std::string_view magic = "KILNPACK";
constexpr std::uint64_t format_version = 1;

bool by_key(const Bundle::Item& a, const Bundle::Item& b) {
  return std::tie(a.key.high, a.key.low) < std::tie(b.key.high, b.key.low);
}

std::string_view checked_body(std::string_view bytes) {
  if (!Bundle::looks_like_one(bytes))
    throw std::runtime_error(bytes.empty() ? "it is empty" : "it is not a bundle");
  FieldReader reader(bytes.substr(magic.size()));
  const Key checksum = reader.key();
  const std::string_view body = reader.text();
  if (!reader.ok()) throw std::runtime_error("it is damaged: it has been cut short");
  if (!reader.complete()) throw std::runtime_error("it is damaged: it is longer than it says");
  if (hash(body) != checksum) throw std::runtime_error("it is damaged: its checksum is wrong");
  return body;
}

}  // namespace

std::span<const Bundle::Item> Bundle::find(Key key) const {
  const auto [first, last] = std::equal_range(items.begin(), items.end(), Item{key, {}}, by_key);
  return {first, last};
}

std::string Bundle::encode() const {
  std::vector<Item> sorted = items;
  std::sort(sorted.begin(), sorted.end(),
            [](const Item& a, const Item& b) { return a.key == b.key ? a.bytes < b.bytes : by_key(a, b); });
  FieldWriter body;
  body.number(format_version).text(release).text(manifest);
  for (const Item& item : sorted) body.key(item.key).text(item.bytes);
  return FieldWriter().raw(magic).key(hash(body.bytes())).text(body.bytes()).bytes();
}

Bundle Bundle::decode(std::string_view bytes) {
  FieldReader reader(checked_body(bytes));
  const std::uint64_t version = reader.number();
  Bundle bundle{reader.text(), reader.text(), {}};
  while (version == format_version && reader.ok() && !reader.complete()) {
    bundle.items.push_back({reader.key(), reader.text()});
  }
  if (!reader.ok() || !std::is_sorted(bundle.items.begin(), bundle.items.end(), by_key)) {
    throw std::runtime_error("it is damaged: its contents are malformed");
  }
  return bundle;
}

bool Bundle::looks_like_one(std::string_view bytes) { return bytes.starts_with(magic); }

}  // namespace kiln::cache
