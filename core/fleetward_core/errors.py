"""Errors that are shown to the user as one line."""


class FleetwardError(Exception):
    """A problem that the user can fix. The message names the cause and the solution."""
