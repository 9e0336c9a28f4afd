"""Runs layers over strips. All that is stored, split, cached or threaded is decided here."""
