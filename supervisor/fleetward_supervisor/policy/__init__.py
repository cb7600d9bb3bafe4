"""Policies propose what to do about an incident or a request. Nothing here sends anything."""
