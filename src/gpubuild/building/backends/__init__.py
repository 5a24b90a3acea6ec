"""Running the project's own build, or replaying the part of it that an edit affects."""
