"""Finds, reads and follows the transcript files that clients keep of their conversations."""
