"""What an evaluation needs: labels, injected faults, other systems' rules and intervals."""
