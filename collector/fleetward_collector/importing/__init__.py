"""Reads past runs from files, for `import` and `replay`. files.py is the entry point."""
