"""The reports of a run, made from its records and its verdict."""
