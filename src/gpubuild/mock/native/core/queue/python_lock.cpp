#include "core/queue/python_lock.h"

#include <dlfcn.h>

#include <atomic>

namespace mock {
namespace {

struct PythonFunctions {
  int (*holds_lock)();
  void* (*release)();
  void (*take_back)(void*);
};

std::atomic<const PythonFunctions*> python{nullptr};

template <typename Function>
bool LookUp(const char* name, Function* function) {
  return (*function = reinterpret_cast<Function>(dlsym(RTLD_DEFAULT, name)));
}

}  // namespace

void FindPythonLock() {
  static PythonFunctions functions;
  static const bool found = LookUp("PyGILState_Check", &functions.holds_lock) &&
                            LookUp("PyEval_SaveThread", &functions.release) &&
                            LookUp("PyEval_RestoreThread", &functions.take_back);
  if (found) python = &functions;
}

void* ReleasePythonLock() {
  const PythonFunctions* functions = python;
  return functions && functions->holds_lock() ? functions->release() : nullptr;
}

void TakePythonLockBack(void* state) { python.load()->take_back(state); }

}  // namespace mock
