"""Feature maps that are computed a strip of rows at a time."""
