"""Write each output format. Libraries do most of the work, except for PNG, `.npy` and CSV."""
