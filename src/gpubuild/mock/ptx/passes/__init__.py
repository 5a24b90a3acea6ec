"""What is worked out from a whole routine, after lowering and before any C++ is written."""
