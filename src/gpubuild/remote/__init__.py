"""Running a session on Slurm or in a container, and leaving nothing behind there."""
