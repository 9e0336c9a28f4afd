"""Pixels and arrays, in and out."""
