"""Detectors: rules and an isolation forest, which turn features into findings."""
