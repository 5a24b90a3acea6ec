"""Scripts that gpubuild runs with another Python, to ask it something. Each stands alone."""
