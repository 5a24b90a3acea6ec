"""The worktree's env: an overlay on the host, and what is installed into it."""
