"""What a build used and made, and whether that still holds."""
