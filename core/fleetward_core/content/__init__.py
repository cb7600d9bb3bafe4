"""Reduces a tool call's arguments and result to what detection and evidence need."""
