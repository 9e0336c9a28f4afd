"""Banks of filters, whose weights are named, typed, drawn at random or read from files."""
