"""What to do about an incident, and every reason not to. Nothing here sends a key."""
