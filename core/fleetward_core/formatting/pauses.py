"""Interprets and describes the names in a daemon's list of pauses.

Each name says what is paused: an instance, `FLEET`, `PARENT`, or `(fleet)@HOST` for a child host.
"""

from collections.abc import Collection

from fleetward_core.vocabulary import FLEET, PARENT


def is_fleet_paused(paused: Collection[str]) -> bool:
    """Whether acting is paused for the whole fleet, here or by the parent daemon."""
    return FLEET in paused or PARENT in paused


def is_a_host(name: str) -> bool:
    """Whether the name stands for a child host whose whole fleet was paused on that host."""
    return name.startswith(f"{FLEET}@")


def describe_pause(name: str) -> str:
    if name == FLEET:
        return "paused for the whole fleet, until `fleetward resume`"
    if name == PARENT:
        return "paused by the parent, until `fleetward resume` there"
    if is_a_host(name):
        return f"paused on the host {name.partition('@')[2]}, until `fleetward resume` there"
    return f"paused for {name}, until `fleetward resume {name}`"
