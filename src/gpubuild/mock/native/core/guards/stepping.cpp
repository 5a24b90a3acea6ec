#include "core/guards/stepping.h"

#include <fcntl.h>
#include <signal.h>
#include <ucontext.h>

#include <atomic>
#include <cerrno>

#include "core/support.h"

namespace mock {

#ifdef __x86_64__
namespace {

constexpr greg_t kTrapFlag = 0x100;

thread_local int steps_under_way = 0;
std::atomic<void (*)()> after_step;
struct sigaction programs_action;

greg_t& FlagsOf(void* context) {
  return static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_EFL];
}

void OnTrap(int signal, siginfo_t*, void* context) {
  if (!steps_under_way) {
    sigaction(signal, &programs_action, nullptr);
    raise(signal);
    return;
  }
  const int error = errno;
  --steps_under_way;
  FlagsOf(context) &= ~kTrapFlag;
  after_step.load()();
  errno = error;
}

// A debugger would take the trap for itself.
bool IsTraced() {
  const File status(open("/proc/self/status", O_RDONLY | O_CLOEXEC));
  return status.ReadAll().find("TracerPid:\t0\n") == std::string::npos;
}

}  // namespace

bool StepOnce(void* context, void (*then)()) {
  static const bool is_traced = IsTraced();
  if (is_traced || sigismember(&static_cast<ucontext_t*>(context)->uc_sigmask, SIGTRAP))
    return false;
  // One instruction can fault twice.
  if (FlagsOf(context) & kTrapFlag) return true;
  struct sigaction action = {}, replaced;
  action.sa_sigaction = OnTrap;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGTRAP, &action, &replaced);
  if (replaced.sa_sigaction != OnTrap) programs_action = replaced;
  after_step = then;
  ++steps_under_way;
  FlagsOf(context) |= kTrapFlag;
  return true;
}
#else
bool StepOnce(void*, void (*)()) { return false; }
#endif

}  // namespace mock
