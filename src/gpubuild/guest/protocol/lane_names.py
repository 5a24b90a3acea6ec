"""The names of the lanes. A lane is a group of tests that run under the same conditions."""

SUITE, CHECKS, ALONE, SCRIPTS = "suite", "checks", "alone", "scripts"


def lane_with_gpus(count: int) -> str:
    return f"gpus({count})"
