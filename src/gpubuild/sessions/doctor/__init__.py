"""The `doctor` session."""
