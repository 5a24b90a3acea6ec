// Keeps the mock's handler of SIGSEGV ahead of the program's, whenever that is installed.
#pragma once

#include <signal.h>

namespace mock {

// `handler` returns whether the access can be tried again. If not, the program gets the signal.
void SeeFaultsFirst(bool (*handler)(const siginfo_t& info, void* context));

}  // namespace mock
