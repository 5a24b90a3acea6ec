"""Strict mode: brings out missing guards, launches on the default stream, and view overruns."""

from collections.abc import Sequence

from gpubuild.guest.mock import bridge
from gpubuild.guest.mock.provocation import devices, entry_points, streams


def install(project_paths: Sequence[str], worktree: str) -> None:
    streams.leave_default_once_initialized()
    devices.watch_selections()
    bridge.watch_new_views()
    entry_points.wrap(project_paths, worktree)
