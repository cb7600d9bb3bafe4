"""Maps agent frameworks' spans to events."""
