"""Running gpubuild, and the tests' services, in containers."""

from collections.abc import Mapping

from gpubuild.base.settings.loading import IMAGE_VARIABLE
from gpubuild.remote.containers.entering import run_inside

__all__ = ["IMAGE_VARIABLE", "is_inside", "run_inside"]


def is_inside(environ: Mapping[str, str]) -> bool:
    return bool(environ.get(IMAGE_VARIABLE))
