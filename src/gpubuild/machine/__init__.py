"""What is on this machine: its processes, Python, torch, toolchain and GPUs, and the env on top."""
