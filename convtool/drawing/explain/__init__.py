"""The arithmetic of a small input, step by step, as text, pictures and animations."""
