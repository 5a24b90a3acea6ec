#include "core/findings.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <set>

#include "core/settings.h"
#include "core/support.h"

namespace mock {
namespace {

struct Reporter {
  Mutex mutex;
  std::string log = GetSettings().findings_log;
  // pytest loads conftest.py before the plugin can name a log, so early findings are kept for it.
  bool log_was_named = false;
  std::set<std::string> early_lines;
  std::set<std::string> printed;
  pid_t process_to_fail = 0;
};

const char* NameOf(Kind kind) {
  switch (kind) {
    case Kind::kUnsupported:
      return "unsupported";
    case Kind::kBadLaunch:
      return "bad-launch";
    case Kind::kOutOfBounds:
      return "out-of-bounds";
    case Kind::kUseAfterFree:
      return "use-after-free";
    case Kind::kWrongDevice:
      return "wrong-device";
    case Kind::kHostPointer:
      return "host-pointer";
    case Kind::kHostAccess:
      return "host-access";
    case Kind::kMisaligned:
      return "misaligned";
    case Kind::kTrap:
      return "trap";
    case Kind::kDeadlock:
      return "deadlock";
    case Kind::kBadCall:
      return "bad-call";
    case Kind::kInternal:
      break;
  }
  return "internal-error";
}

std::string JsonString(const std::string& text) {
  std::string json = "\"";
  for (unsigned char c : text) {
    json += c < ' ' || c == '"' || c == '\\' ? Format("\\u%04x", c) : std::string(1, c);
  }
  return json + '"';
}

std::string JsonLine(const Finding& finding) {
  return Format("{\"kind\": \"%s\", \"message\": %s, \"kernel\": %s}\n", NameOf(finding.kind),
                JsonString(finding.message).c_str(), JsonString(finding.kernel).c_str());
}

// The file is never created here: if it is gone, so is the pytest that would have read it.
bool Append(const std::string& path, const std::string& line) {
  File file(open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  return file.get() >= 0 && WriteAll(file.get(), line.data(), line.size());
}

void FailAtExit(int status, void*) {
  if (status != 0 || Immortal<Reporter>().process_to_fail != getpid()) return;
  fputs("mock CUDA: exiting with status 1, because of what is reported above\n", stderr);
  fflush(nullptr);
  _exit(1);
}

// Registered first so that it runs last, after the program's own exit handlers.
__attribute__((constructor)) void WatchExit() { on_exit(FailAtExit, nullptr); }

}  // namespace

std::string Describe(const Finding& finding) {
  const std::string& kernel = finding.kernel;
  if (finding.kind == Kind::kUnsupported) {
    return "needs a real GPU: " + finding.message +
           (kernel.empty() ? "" : " (kernel " + kernel + ")");
  }
  return NameOf(finding.kind) + (kernel.empty() ? ": " : ": kernel " + kernel + ": ") +
         finding.message;
}

void Report(const Finding& finding) {
  auto& reporter = Immortal<Reporter>();
  Lock lock(reporter.mutex);
  std::string line = JsonLine(finding);
  if (!reporter.log_was_named) reporter.early_lines.insert(line);
  if (Append(reporter.log, line)) return;
  reporter.process_to_fail = getpid();
  if (reporter.printed.insert(line).second) {
    fprintf(stderr, "mock CUDA: %s\n", Describe(finding).c_str());
  }
}

void LogTo(const std::string& path) {
  auto& reporter = Immortal<Reporter>();
  Lock lock(reporter.mutex);
  reporter.log = path;
  reporter.log_was_named = true;
  for (const std::string& line : reporter.early_lines) {
    if (Append(path, line)) reporter.process_to_fail = 0;
  }
  reporter.early_lines.clear();
}

}  // namespace mock
