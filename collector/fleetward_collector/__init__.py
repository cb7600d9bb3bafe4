"""Collects what agents do, from OTLP, tmux panes, transcripts, hooks and files, as events."""
