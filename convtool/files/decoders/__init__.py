"""There is a decoder for each file format. It picks a library, and says what the samples mean."""
