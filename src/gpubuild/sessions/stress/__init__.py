"""The `stress` session: repeats a lane under two settings, and compares how often it fails."""
