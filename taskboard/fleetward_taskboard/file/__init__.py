"""Reads and edits tasks.md, which belongs to its users."""
