"""Incidents, the policy that answers them, its guards, and the hands that act."""
