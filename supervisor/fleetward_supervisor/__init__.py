"""Decides what to do about each incident, and does it. Start reading at `loop.py`."""
