"""An encoder for each format. Libraries do the work, apart from the PNG stream."""
