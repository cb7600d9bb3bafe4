"""What depends on the order of events, kept in small states that take one event at a time.

The daemon and replay share these. Each public field of a state is a column of the feature frame.
In their names, `told` means reported by telemetry, and `shown` means read from the pane.
"""
