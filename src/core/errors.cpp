#include "core/errors.h"

namespace kiln {

void throw_error(OpName op, fmt::string_view format, fmt::format_args arguments) {
  throw Error(std::string(op) + ": " + fmt::vformat(format, arguments));
}

}  // namespace kiln
