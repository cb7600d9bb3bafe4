"""The commands that take data out of the store."""

from fleetward.cli.options import Commands

COMMANDS: Commands = {}
