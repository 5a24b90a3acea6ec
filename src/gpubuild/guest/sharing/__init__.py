"""How processes share a suite and the GPUs, with no server between them."""
