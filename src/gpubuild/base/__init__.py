"""Settings, errors, the console and files, with nothing but the standard library."""
