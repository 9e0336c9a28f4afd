"""Frozen values that say what a layer is: its shapes, window, parameters and arithmetic."""
