#pragma once

namespace kiln::repl {

/// Reads lines with editing, history and completion until the user leaves.
void run_terminal();

}  // namespace kiln::repl
