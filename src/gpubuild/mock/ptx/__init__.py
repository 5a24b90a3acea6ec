"""Turns a kernel's PTX into a shared library that runs it on the CPU. See docs/ptx.md."""
