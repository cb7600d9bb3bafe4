"""Translates frameworks' spans to the GenAI conventions, for both the daemon and `Guard`."""
