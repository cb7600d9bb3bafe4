"""What an agent's or an orchestrator's own process uses. It imports nothing heavy."""
