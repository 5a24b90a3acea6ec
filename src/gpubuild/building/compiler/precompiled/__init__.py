"""Precompiled headers for the C++ files that GCC compiles."""
