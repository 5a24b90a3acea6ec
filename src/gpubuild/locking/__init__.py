"""The `lock` session: .in files compiled to hashed locks, with pip-tools."""
