"""Plan the jobs, then run them on an executor."""
