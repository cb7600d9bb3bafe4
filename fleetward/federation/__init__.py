"""A fleet on several hosts: a daemon on each, and a parent that they report to."""
