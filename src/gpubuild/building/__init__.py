"""Building the project, knowing when that is needed, and verifying the result."""
