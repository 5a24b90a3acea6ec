"""The two ways in which a kernel fails to become a library."""

from gpubuild.errors import GpubuildError


class Unsupported(Exception):
    """The mock cannot run this, through no fault of the kernel. The message is one line."""


class Malformed(GpubuildError):
    """Device code that cannot be read."""

    def __init__(self, message: str) -> None:
        super().__init__(
            message,
            fix="run `gpubuild clean` and build again; if nvcc made this file, report it as a bug",
        )
