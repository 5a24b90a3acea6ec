"""The hooks in the build backend's Pythons: they route its compiles, and record what it uses."""
