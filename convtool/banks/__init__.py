"""Which weights."""
