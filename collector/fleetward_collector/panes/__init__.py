"""Watches the agents in tmux panes, and reports their activity as spans and metrics."""
