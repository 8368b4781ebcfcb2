#pragma once

// Turns the signals that would end the process into a request to stop.

#include <atomic>
#include <csignal>

namespace finetune {

inline std::atomic<bool> is_stop_requested = false;

/// mpirun passes SIGUSR1 on to the ranks and then leaves them alone, whereas it follows SIGTERM with SIGKILL
/// after a second. A second Ctrl-C ends the process at once.
inline void catch_stop_signals() {
  for (const int signal : {SIGINT, SIGTERM, SIGUSR1}) {
    struct sigaction action {};
    action.sa_handler = [](int /*signal*/) { is_stop_requested = true; };
    action.sa_flags = static_cast<int>(signal == SIGINT ? SA_RESTART | SA_RESETHAND : SA_RESTART);
    sigaction(signal, &action, nullptr);
  }
}

}  // namespace finetune
