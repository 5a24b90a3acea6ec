"""What gpubuild knows of pyproject_hooks beyond its public interface."""

import os

from pyproject_hooks import BuildBackendHookCaller


def has_build_editable(hooks: BuildBackendHookCaller) -> bool:
    """Asked as pip asks it. The public way is to try the hook, which builds."""
    return "build_editable" in hooks._supported_features()


def is_missing_answer(error: FileNotFoundError) -> bool:
    """Whether the backend's process ended well, but before the hook had returned."""
    return os.path.basename(error.filename or "") == "output.json"
