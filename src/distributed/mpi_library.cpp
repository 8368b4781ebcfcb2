#include "distributed/mpi_library.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "distributed/transport.h"
#include "kiln/error.h"

namespace kiln::distributed {
namespace {

#ifdef OPEN_MPI
constexpr const char* library_names[] = {"libmpi.so.40"};
#else
constexpr const char* library_names[] = {"libmpi.so.12", "libmpich.so.12", "libmpi.so"};
#endif

bool open_library() {
  for (const char* name : library_names) {
    // Open MPI's plug-ins look for its symbols in the global scope.
    if (dlopen(name, RTLD_LAZY | RTLD_GLOBAL) != nullptr) return true;
  }
  throw Error(
      fmt::format("cannot open MPI ({}); install it, or put its folder on LD_LIBRARY_PATH", dlerror()));
}

/// MPI_Init waits for all ranks without a limit, so it runs on a thread that can be left behind. The standard
/// has the same thread call MPI_Finalize; in between it sleeps.
class MainThread {
 public:
  static MainThread& instance() {
    static auto* const thread = new MainThread;
    return *thread;
  }

  void wait_until_running(double timeout) {
    std::unique_lock lock(mutex_);
    if (stage_ == Stage::unused) {
      stage_ = Stage::starting;
      finalize_timeout = timeout;
      std::thread([this] { run(); }).detach();
      on_exit([](int status, void*) { instance().at_exit(status); }, nullptr);
    }
    if (!leaves(Stage::starting, lock, timeout))
      throw Error(timeout_message(timeout, "all ranks to start MPI"));
    if (code_ != MPI_SUCCESS) throw Error(fmt::format("MPI_Init failed with code {}", code_));
  }

  bool is_starting() {
    const std::lock_guard lock(mutex_);
    return stage_ == Stage::starting;
  }

  std::atomic<bool> may_finalize = true;
  std::atomic<double> finalize_timeout = 0;

 private:
  enum class Stage : std::uint8_t { unused, starting, running, ending, ended };

  void run() {
    int provided = 0;
    const int code = mpi().MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided);
    std::unique_lock lock(mutex_);
    code_ = code;
    stage_ = Stage::running;
    changed_.notify_all();
    changed_.wait(lock, [this] { return stage_ == Stage::ending; });
    lock.unlock();
    if (is_mpi_running()) mpi().MPI_Finalize();
    lock.lock();
    stage_ = Stage::ended;
    changed_.notify_all();
  }

  void at_exit(int status) {
    // A forked child has the handler but not the thread.
    if (status != 0 || !may_finalize || getpid() != process_) return;
    std::unique_lock lock(mutex_);
    if (stage_ != Stage::running) return;
    stage_ = Stage::ending;
    changed_.notify_all();
    if (leaves(Stage::ending, lock, finalize_timeout)) return;
    // There is no caller left to throw to.
    fmt::print(stderr, "kiln: {}\n", timeout_message(finalize_timeout, "all ranks to exit"));
    std::fflush(nullptr);
    // The remaining handlers would unload MPI under the thread that is still inside it.
    _exit(1);
  }

  bool leaves(Stage stage, std::unique_lock<std::mutex>& lock, double timeout) {
    const Deadline deadline(timeout);
    while (stage_ == stage && !deadline.has_passed()) changed_.wait_for(lock, std::chrono::milliseconds(50));
    return stage_ != stage;
  }

  const pid_t process_ = getpid();
  std::mutex mutex_;
  std::condition_variable changed_;
  Stage stage_ = Stage::unused;
  int code_ = MPI_SUCCESS;
};

bool asks_yes(int (*question)(int*)) {
  int answer = 0;
  question(&answer);
  return answer != 0;
}

}  // namespace

void* mpi_symbol(const char* name) {
  [[maybe_unused]] static const bool is_open = open_library();
  // Not through the library's handle: a host that links MPI holds the copies of its objects that are in use.
  if (void* address = dlsym(RTLD_DEFAULT, name)) return address;
  throw Error(fmt::format("the MPI library lacks {}; use the one that kiln was built with", name));
}

const Mpi& mpi() {
  static const Mpi functions;
  return functions;
}

void check_mpi(int code) {
  if (code == MPI_SUCCESS) return;
  char text[MPI_MAX_ERROR_STRING + 1] = {};
  int length = 0;
  mpi().MPI_Error_string(code, text, &length);
  throw Error(fmt::format("MPI failed: {}", text));
}

bool is_mpi_running() { return asks_yes(mpi().MPI_Initialized) && !asks_yes(mpi().MPI_Finalized); }

void start_mpi(double timeout) {
  MainThread& thread = MainThread::instance();
  if (thread.is_starting() || !asks_yes(mpi().MPI_Initialized)) thread.wait_until_running(timeout);
  if (!is_mpi_running()) throw Error("MPI has been finalised, and cannot start again");
}

void skip_mpi_finalize() { MainThread::instance().may_finalize = false; }

void set_mpi_finalize_timeout(double seconds) { MainThread::instance().finalize_timeout = seconds; }

}  // namespace kiln::distributed
