"""Actuators carry out decisions: through a tmux pane, a handler or a webhook."""
