"""One module for each session, which reads as that session's stages."""
