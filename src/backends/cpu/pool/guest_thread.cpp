#include "backends/cpu/pool/guest_thread.h"

#include <dlfcn.h>
#include <link.h>
#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <csignal>
#include <vector>

namespace kiln::backend::cpu {
namespace {

/// The thread's code must outlive a `dlclose`, be it in kiln's library or in a plugin that holds a static
/// kiln.
void keep_code_loaded() {
  Dl_info info{};
  link_map* object = nullptr;
  const int found = dladdr1(reinterpret_cast<void*>(&keep_code_loaded), &info,
                            reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP);
  if (found != 0 && object->l_name[0] != '\0')
    dlopen(object->l_name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

/// A thread inherits its maker's cores, which are too few if the host or `OMP_PROC_BIND` has pinned the
/// maker.
void widen_cores(pthread_t thread) {
  cpu_set_t inherited;
  cpu_set_t wanted;
  if (sched_getaffinity(0, sizeof inherited, &inherited) != 0) return;
  if (sched_getaffinity(getpid(), sizeof wanted, &wanted) != 0) return;
  CPU_OR(&wanted, &wanted, &inherited);
  for (int place = 0; place < omp_get_num_places(); ++place) {
    std::vector<int> cores(omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, cores.data());
    for (const int core : cores) CPU_SET(core, &wanted);
  }
  if (!CPU_EQUAL(&wanted, &inherited)) pthread_setaffinity_np(thread, sizeof wanted, &wanted);
}

}  // namespace

bool start_guest_thread(void* (*run)(void*), void* argument) {
  keep_code_loaded();
  // The host's signals are for its own threads. A fault stays open, or it would bypass the host's handler.
  sigset_t blocked;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS}) sigdelset(&blocked, fault);
  sigset_t callers;
  pthread_sigmask(SIG_SETMASK, &blocked, &callers);
  pthread_t thread{};
  const bool has_started = pthread_create(&thread, nullptr, run, argument) == 0;
  pthread_sigmask(SIG_SETMASK, &callers, nullptr);
  if (!has_started) return false;
  pthread_setname_np(thread, "kiln-worker");
  widen_cores(thread);
  pthread_detach(thread);
  return true;
}

void leave_core(int core) {
  cpu_set_t allowed;
  if (core < 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(core, &others);
  if (CPU_COUNT(&others) != 0 && sched_setaffinity(0, sizeof others, &others) == 0)
    sched_setaffinity(0, sizeof allowed, &allowed);
}

}  // namespace kiln::backend::cpu
