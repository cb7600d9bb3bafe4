"""The supervisor agent: an optional CLI agent for incidents that remedies could not fix."""
