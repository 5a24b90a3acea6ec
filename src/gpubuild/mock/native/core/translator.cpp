#include "core/translator.h"

#include <dlfcn.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "core/fatbin.h"
#include "core/settings.h"
#include "core/support.h"

namespace mock {
namespace {

constexpr int kNeedsRealGpuStatus = 3;

struct TranslatorLock {
  Mutex mutex;
};

struct Finished {
  int status;  // Negative if the child did not exit by itself.
  std::string output;
  std::string errors;
};

std::string Trimmed(std::string text) { return text.erase(text.find_last_not_of("\n ") + 1); }

bool StartsWith(std::string_view text, std::string_view prefix) {
  return text.substr(0, prefix.size()) == prefix;
}

std::vector<char*> EnvironWithoutMock() {
  std::vector<char*> entries;
  for (char** entry = environ; entry && *entry; ++entry) {
    if (!StartsWith(*entry, "_GPUBUILD_MOCK") && !StartsWith(*entry, "LD_PRELOAD=")) {
      entries.push_back(*entry);
    }
  }
  entries.push_back(nullptr);
  return entries;
}

Finished RunChild(std::vector<std::string> command, std::string_view input) {
  File streams[] = {File(memfd_create("stdin", MFD_CLOEXEC)),
                    File(memfd_create("stdout", MFD_CLOEXEC)),
                    File(memfd_create("stderr", MFD_CLOEXEC))};
  if (!WriteAll(streams[0].get(), input.data(), input.size())) return {-1, "", strerror(errno)};
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int i = 0; i < 3; ++i) posix_spawn_file_actions_adddup2(&actions, streams[i].get(), i);
  pid_t child;
  int error = posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(),
                          EnvironWithoutMock().data());
  posix_spawn_file_actions_destroy(&actions);
  if (error) return {-1, "", Format("cannot run %s: %s", arguments[0], strerror(error))};

  int status;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) return {-1, "", Format("cannot wait for it: %s", strerror(errno))};
  }
  if (WIFSIGNALED(status)) return {-1, "", Format("it was killed by signal %d", WTERMSIG(status))};
  return {WEXITSTATUS(status), Trimmed(streams[1].ReadAll()), Trimmed(streams[2].ReadAll())};
}

Translation TranslateAfresh(const Kernel& kernel, int arch) {
  auto failure = [&](Kind kind, const std::string& message) {
    return Translation{nullptr, {kind, message, Demangle(kernel.mangled_name)}};
  };
  const std::string library = LibraryAt(kernel.module->fatbin_wrapper);
  if (StartsWith(library, "libtorch_cuda") || StartsWith(library, "libtorch_nvshmem")) {
    return failure(Kind::kUnsupported, "torch launches it outside any operator that the mock runs");
  }
  if (kernel.module->has_managed_variables) {
    return failure(Kind::kUnsupported, "its file has __managed__ variables");
  }
  std::string_view fatbin = FatbinOf(kernel.module->fatbin_wrapper);
  if (fatbin.empty()) {
    return failure(Kind::kUnsupported,
                   "the device code in " + library + " is in an unknown format");
  }

  // The code is sent from memory, because the library's file may have been rebuilt or deleted.
  std::vector<std::string> command = GetSettings().translator_command;
  command.insert(command.end(), {"--fatbin", "/proc/self/fd/0", "--offset", "0", "--kernel",
                                 kernel.mangled_name, "--arch", std::to_string(arch)});
  Finished finished = RunChild(command, fatbin);
  if (finished.status == kNeedsRealGpuStatus) return failure(Kind::kUnsupported, finished.output);
  if (finished.status != 0) {
    return failure(Kind::kInternal, "gpubuild's PTX translator failed:\n" + finished.errors);
  }
  void* handle = dlopen(finished.output.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* code = handle ? dlsym(handle, "gpubuild_kernel") : nullptr;
  if (!code) return failure(Kind::kInternal, Format("cannot load its translation: %s", dlerror()));
  return {static_cast<const MockKernel*>(code), {}};
}

}  // namespace

const Translation& Translate(Kernel& kernel, int arch) {
  Lock lock(Immortal<TranslatorLock>().mutex);
  auto& translation = kernel.translation_by_arch[arch];
  if (!translation) translation = std::make_shared<Translation>(TranslateAfresh(kernel, arch));
  return *translation;
}

}  // namespace mock
