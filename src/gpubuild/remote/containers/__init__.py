"""Running a session, and the tests' services, in containers."""
