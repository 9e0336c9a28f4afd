"""Maps to pictures, and networks to text."""
