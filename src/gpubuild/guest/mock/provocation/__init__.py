"""Strict mode: makes a missing device guard and a launch on the default stream show."""

import ctypes
from collections.abc import Sequence

from gpubuild.guest.mock.provocation import devices, entry_points, streams


def install(bridge: str, project_paths: Sequence[str], worktree: str) -> None:
    ctypes.CDLL(bridge).gpubuild_bridge_watch_streams()
    streams.leave_default_once_initialized()
    devices.watch_selections()
    entry_points.wrap(project_paths, worktree)
