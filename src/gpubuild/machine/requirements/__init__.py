"""What a project asks to have installed, in requirements files and locks, and what is there."""
