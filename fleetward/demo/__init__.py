"""`fleetward demo`, and the simulated agent that it runs."""
