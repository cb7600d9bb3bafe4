"""Dialects, which map spans and log records to events: the base class and our own formats."""
