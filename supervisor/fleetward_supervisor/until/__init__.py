"""The plug-in for `--until`: it checks when a turn ends, and sends the agent on."""
