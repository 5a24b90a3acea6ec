"""Finding the cause of a failed build or import, and its fix."""
