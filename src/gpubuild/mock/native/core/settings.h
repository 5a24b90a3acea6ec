// What setup.py put in the environment, as it was when the process started: tests change it.
#pragma once

#include <string>
#include <vector>

namespace mock {

struct Settings {
  Settings();

  std::vector<std::string> profile_names;
  std::vector<std::string> translator_command;
  std::string findings_log;
  std::string worktree;
};

const Settings& GetSettings();

}  // namespace mock
