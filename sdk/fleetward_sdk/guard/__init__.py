"""`Guard` stops a loop inside the agent's own process. It needs no daemon, and no OpenTelemetry."""
