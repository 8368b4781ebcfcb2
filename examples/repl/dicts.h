#pragma once

// A dict finds its items by name. A string is its own name; any other key gets one that no UTF-8 text has.

#include <cstddef>
#include <string>

#include "value.h"

namespace kiln::repl {

/// The same for keys that are equal, as 1 and 1.0 are. Refuses a value that can change, such as a list.
std::string key_name(const Value& key);
Value key_at(const Contents& dict, std::size_t position);
void set_key(Contents& dict, const Value& key, const Value& item);
[[noreturn]] void throw_missing_key(const Value& key);

}  // namespace kiln::repl
