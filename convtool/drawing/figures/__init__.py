"""Labelled figures of networks, training and evaluation, drawn with matplotlib."""
