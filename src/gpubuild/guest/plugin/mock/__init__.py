"""The plugins that are loaded only on the mock."""
