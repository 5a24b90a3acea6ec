"""What the plugin needs of torch's private interface. It is handed torch, and never imports it."""

from types import ModuleType


def has_context(torch: ModuleType, device: int) -> bool:
    """Every public way to ask would make the context."""
    try:
        return bool(torch._C._cuda_hasPrimaryContext(device))
    except RuntimeError:  # Any call to the driver may return an earlier launch's error.
        return True
