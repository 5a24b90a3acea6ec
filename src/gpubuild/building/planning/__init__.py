"""Deciding how to build: where, for which archs and with which variables."""
