"""Telling people, and what they tell us."""
