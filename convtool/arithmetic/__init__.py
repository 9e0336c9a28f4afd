"""From array to array, knowing nothing of strips, threads or files."""
