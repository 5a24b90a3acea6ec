"""The mock's Python side, in each process that runs on it."""
