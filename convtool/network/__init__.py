"""Sequences of layers, and trained models."""
