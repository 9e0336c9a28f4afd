"""The command line.

Each command is a module. It imports only click and the tables of words at first, and the rest when it runs,
so that `--help` and completion load no NumPy.
"""
