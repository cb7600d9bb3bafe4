"""Turns OTLP, files and tmux panes into raw records and events."""
