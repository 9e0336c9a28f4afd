"""Matrices as people type, paste and export them. `text.py` is the way in."""
