"""The supervisor agent: a CLI agent that gets what the ladders could not mend."""
