"""Trains a model on a user's history, and tunes the detectors' thresholds."""
