"""The tools that `fleetward mcp` offers to agents."""
