"""Running pytest in the worktree's env, judging the run, and writing its reports."""
