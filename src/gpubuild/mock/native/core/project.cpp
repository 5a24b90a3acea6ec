#include "core/project.h"

#include <unistd.h>

#include <climits>
#include <cstdlib>

#include "core/settings.h"
#include "core/support.h"

namespace mock {
namespace {

struct ProjectPaths {
  Mutex mutex;
  std::vector<std::string> paths = GetSettings().project_paths;
};

}  // namespace

void AddProjectLibrary(const std::string& path) {
  auto& project = Immortal<ProjectPaths>();
  Lock lock(project.mutex);
  project.paths.push_back(path);
}

bool IsProjectLibrary(const std::string& path) {
  char real[PATH_MAX];
  const std::string file = realpath(path.c_str(), real) ? real : path;
  auto& project = Immortal<ProjectPaths>();
  Lock lock(project.mutex);
  for (const std::string& own : project.paths) {
    if (file == own || file.starts_with(own + "/")) return true;
  }
  return false;
}

std::string InThisWorktree(const std::string& location) {
  const auto exists = [](const std::string& path) { return access(path.c_str(), F_OK) == 0; };
  const std::string& worktree = GetSettings().worktree;
  const std::string file = location.substr(0, location.rfind(':'));
  if (worktree.empty() || file[0] != '/') return location;
  for (size_t at = 0; at != std::string::npos; at = file.find('/', at + 1)) {
    const bool from_a_worktree = !exists(file) || exists(file.substr(0, at) + "/.gpubuild");
    if (from_a_worktree && exists(worktree + file.substr(at)))
      return worktree + location.substr(at);
  }
  return location;
}

}  // namespace mock
