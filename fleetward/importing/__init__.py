"""Loads past runs into the store: on all cores, and only those that have changed."""
