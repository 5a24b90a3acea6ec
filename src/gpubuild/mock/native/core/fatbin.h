// The headers of the container in which nvcc embeds device code. ptx/ reads what is inside.
#pragma once

#include <string_view>

namespace mock {

// The container that `wrapper`, the argument of __cudaRegisterFatBinary, points to. Empty if it is
// not in a format that the mock knows.
std::string_view FatbinOf(const void* wrapper);
// The newest PTX architecture in it that a card of `arch` can run, or 0.
int PtxArchFor(std::string_view fatbin, int arch);

}  // namespace mock
