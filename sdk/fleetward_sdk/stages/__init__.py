"""Supervised stages of a pipeline. They run in the caller's process and need no daemon."""
