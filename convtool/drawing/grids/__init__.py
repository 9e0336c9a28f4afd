"""Feature maps as a grid of tiles, in an ordinary image file."""
