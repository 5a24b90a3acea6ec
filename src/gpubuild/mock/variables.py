"""The environment variables through which a process finds the mock. native/core/settings.cpp reads
some of them too."""

PREFIX = "_GPUBUILD_MOCK"

PROFILES = PREFIX
"""The names of the mock GPUs' profiles. It is set if and only if the mock is on."""
LIBRARIES = f"{PREFIX}_LIBRARIES"
"""The folder of the preloaded libraries."""
BRIDGE = f"{PREFIX}_BRIDGE"
"""The library that runs torch's operators."""
TORCH = f"{PREFIX}_TORCH"
"""The folder of the torch that the bridge was compiled for."""
TRANSLATOR = f"{PREFIX}_TRANSLATOR"
"""The start of the command that translates a kernel, one word a line."""
FINDINGS = f"{PREFIX}_FINDINGS"
"""The file to which findings are appended. The pytest plugin sets it."""
WORKTREE = f"{PREFIX}_WORKTREE"
"""Where the source files that faults name are to be found."""
ORIGINALS = f"{PREFIX}_ORIGINALS"
"""The values that the mock displaced, as JSON. null stands for a variable that was not set."""
