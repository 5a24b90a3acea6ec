"""Running gpubuild, and the tests' services, in containers."""

from collections.abc import Mapping

IMAGE_VARIABLE = "_GPUBUILD_IMAGE"
"""Inside a container, its image's name and id."""


def is_inside(environ: Mapping[str, str]) -> bool:
    return bool(environ.get(IMAGE_VARIABLE))
