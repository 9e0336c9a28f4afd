"""Networks of layers: how they are described, built, run, differentiated, saved and exported."""
