"""Agents in tmux panes: finding them, reading their screens and starting them."""
