"""Finding the cause of a failed build or import, and its fix."""

from gpubuild.building.diagnosis.excerpts import compiler_errors, first_error

__all__ = ["compiler_errors", "first_error"]
