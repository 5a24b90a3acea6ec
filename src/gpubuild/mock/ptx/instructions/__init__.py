"""The rows of the instruction table, by family. The first row that matches is used."""

from gpubuild.mock.ptx.instructions import (
    comparison,
    control,
    conversion,
    floating,
    integer,
    memory,
    sync,
)

__all__ = ["comparison", "control", "conversion", "floating", "integer", "memory", "sync"]
