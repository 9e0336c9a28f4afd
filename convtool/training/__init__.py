"""Learning: data sets, the loss, the optimiser and the loop."""
