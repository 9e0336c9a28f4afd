"""One self-contained web page on which to explore every stage of a network."""
