"""A decoder for each format: it picks a library, and says what the samples mean."""
