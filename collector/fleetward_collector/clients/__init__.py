"""The coding CLIs that fleetward knows, one folder each."""
