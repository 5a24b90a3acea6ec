"""The host: the Python whose torch the project is built against."""
