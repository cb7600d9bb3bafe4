"""Finds the agents that are in no watched pane, by the transcripts that they write."""
