"""Errors that are shown to the user as one line."""


class FleetwardError(Exception):
    """A problem that the user can mend. The message names the cause and the way out."""
