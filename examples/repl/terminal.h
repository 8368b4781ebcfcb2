#pragma once

#include "session.h"

namespace kiln::repl {

/// Writes a reply to standard output and standard error, with `place` before a failure's message.
void show(const Reply& reply, const std::string& place = "");

/// Reads lines with editing, history and completion until the user leaves.
void run_terminal(Session& session);

}  // namespace kiln::repl
