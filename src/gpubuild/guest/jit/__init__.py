"""torch's `load()` and `load_inline()`, made safe to use from many processes."""
