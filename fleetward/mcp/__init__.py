"""The MCP server behind `fleetward mcp`, and the tools that it offers to agents."""
