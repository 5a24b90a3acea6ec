"""The files and variables through which a session and its pytest processes talk."""
