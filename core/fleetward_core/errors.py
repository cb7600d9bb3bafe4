"""Errors that are shown to the user as one line."""


class FleetwardError(Exception):
    """A problem that the user can fix. The message names the cause and the solution."""


class UnknownResultError(FleetwardError):
    """A request was sent and not answered, so it may have been carried out, or may yet be."""
