#include "core/host_access.h"

#include <signal.h>
#include <sys/mman.h>

#include <cinttypes>
#include <vector>

#include "core/errors.h"
#include "core/memory.h"
#include "core/support.h"

namespace mock {
namespace {

constexpr uint64_t kLoanBytes = 4 << 20;

struct Loans {
  Mutex mutex;
  std::vector<void*> blocks;
};

struct sigaction previous_action;

// This is not async-signal-safe, and need not be: the signal comes from the faulting instruction.
bool LendPagesAt(uint64_t address) {
  auto& loans = Immortal<Loans>();
  Lock lock(loans.mutex);
  if (loans.blocks.empty()) {
    std::string message = Format(
        "host code touched device memory at 0x%" PRIx64 " (copy it to the host first)", address);
    SetDeviceError(Fail(cudaErrorIllegalAddress, {Kind::kHostAccess, message}));
  }
  void* block = reinterpret_cast<void*>(address / kLoanBytes * kLoanBytes);
  loans.blocks.push_back(block);
  constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED;
  return mmap(block, kLoanBytes, PROT_READ | PROT_WRITE, kFlags, -1, 0) == block;
}

void OnSegmentationFault(int signal, siginfo_t* info, void*) {
  const uint64_t address = AddressOf(info->si_addr);
  if (info->si_code == SEGV_MAPERR && IsDeviceAddress(address) && LendPagesAt(address)) return;
  sigaction(signal, &previous_action, nullptr);
  // A real fault happens again on return. A signal that was sent has to be sent again.
  if (info->si_code <= 0) raise(signal);
}

}  // namespace

void WatchForHostAccess() {
  static std::once_flag once;
  std::call_once(once, [] {
    struct sigaction action = {};
    action.sa_sigaction = OnSegmentationFault;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGSEGV, &action, &previous_action);
  });
}

void ProtectDeviceMemoryAgain() {
  auto& loans = Immortal<Loans>();
  Lock lock(loans.mutex);
  for (void* block : loans.blocks) munmap(block, kLoanBytes);
  loans.blocks.clear();
}

}  // namespace mock
