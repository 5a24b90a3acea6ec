"""What runs in the user's Python, where it has only pytest, torch, `base` and itself."""
