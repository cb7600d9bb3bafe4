"""`fleetward exec`: one headless agent, supervised by a private daemon in the same process."""
