// Recurrent layers and their cells.

#include "table/entries/families.h"

namespace kiln::table {

std::span<const Entry> recurrent_entries() { return {}; }

}  // namespace kiln::table
