"""The hands: what types into panes, and starts and stops agents."""
