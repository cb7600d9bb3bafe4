"""Adds our hooks to the clients' settings files, and takes them out again."""
