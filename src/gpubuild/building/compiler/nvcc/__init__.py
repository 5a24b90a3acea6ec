"""What the launcher does for nvcc: it adapts -gencode flags, and runs the stages itself."""
