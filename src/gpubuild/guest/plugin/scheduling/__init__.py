"""The plugins that decide which process runs which test."""
