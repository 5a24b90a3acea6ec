"""The two ways in which a kernel fails to become a library."""

from gpubuild.base.errors import GpubuildError


class Unsupported(Exception):
    """The mock cannot run this, through no fault of the kernel. The message is one line."""


class Malformed(GpubuildError):
    """Device code that cannot be read."""

    _FIX = "run `gpubuild clean` and build again; if nvcc made this file, report it as a bug"

    def __init__(self, message: str) -> None:
        super().__init__(message, fix=self._FIX)


class TooBig(Malformed):
    _FIX = "split the source file or the kernel; if it is not that big, run `gpubuild clean`"

    def __init__(self, what: str, size: int, most: int) -> None:
        super().__init__(f"{what} has {size:,} bytes, and the mock's limit is {most >> 20:,} MiB")
