ORIGIN = "worktree"
