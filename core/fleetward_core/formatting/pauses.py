"""What the names in a daemon's list of pauses mean to a person."""

from collections.abc import Collection

from fleetward_core.vocabulary import FLEET, PARENT


def holds_all(paused: Collection[str]) -> bool:
    return FLEET in paused or PARENT in paused


def is_a_host(name: str) -> bool:
    """On a parent, this is a child that was paused as a whole by its own people."""
    return name.startswith(f"{FLEET}@")


def in_words(name: str) -> str:
    if name == FLEET:
        return "paused for the whole fleet, until `fleetward resume`"
    if name == PARENT:
        return "paused by the parent, until `fleetward resume` there"
    if is_a_host(name):
        return f"paused on the host {name.partition('@')[2]}, until `fleetward resume` there"
    return f"paused for {name}, until `fleetward resume {name}`"
