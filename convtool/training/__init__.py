"""Learning: datasets, the loss, the optimiser and the loop."""
