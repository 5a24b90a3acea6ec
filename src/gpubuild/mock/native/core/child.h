// Runs a program without the mock, and waits for it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace mock {

struct Finished {
  int status;  // Negative if the child did not exit by itself.
  std::string output;
  std::string errors;
};

Finished RunChild(std::vector<std::string> command, std::string_view input);

}  // namespace mock
