"""nox sessions that build and test PyTorch extensions, with or without a GPU."""

__all__ = ["register"]


def register() -> None:
    """Add gpubuild's sessions to the noxfile that is being loaded."""
    # Imported late: the worktree's env loads this package too, and has no nox.
    from gpubuild.cli.nox_sessions import register_sessions

    register_sessions()
