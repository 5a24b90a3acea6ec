"""The command line, the nox sessions and `init`. Only this package knows nox."""
