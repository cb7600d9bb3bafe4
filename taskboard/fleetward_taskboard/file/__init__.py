"""Parses tasks.md, and edits it while keeping its authors' formatting."""
