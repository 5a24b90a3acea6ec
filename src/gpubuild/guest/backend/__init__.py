"""What runs inside the build backend's Pythons. It can import only the standard library."""
