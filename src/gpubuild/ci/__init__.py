"""What gpubuild does for CI systems."""
