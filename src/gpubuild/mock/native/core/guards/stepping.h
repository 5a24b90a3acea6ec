// Lets one instruction through a guard, so that the page can be guarded again right after it.
#pragma once

namespace mock {

// For a handler of SIGSEGV, with its `context`. Has `then` called once the instruction has run.
// False if that cannot be done: on another processor than x86-64, or under a debugger.
bool StepOnce(void* context, void (*then)());

}  // namespace mock
