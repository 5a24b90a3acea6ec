"""Turns a kernel's PTX into a library that runs it on the CPU. See docs/reference/mock.md."""
