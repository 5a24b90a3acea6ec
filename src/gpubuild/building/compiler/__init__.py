"""The launcher that stands in front of each C, C++ and CUDA compile.

It starts once for every file, so it imports only the standard library.
"""
