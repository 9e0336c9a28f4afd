"""The command line: the only package that prints, exits or imports click."""
