"""Derives our instance names from Madrox's ids, which its API, logs and tmux sessions share."""

import re

PREFIX = "madrox-"

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_ID = re.compile(r"[A-Za-z0-9][\w-]{0,63}", re.ASCII)


def instance_of(madrox_id: object) -> str | None:
    """Returns None for an invalid id, which must not become part of a path or a URL."""
    if not (isinstance(madrox_id, str) and _ID.fullmatch(madrox_id)):
        return None
    return PREFIX + (madrox_id[:8] if _UUID.fullmatch(madrox_id) else madrox_id)


def is_madrox_instance(instance: str) -> bool:
    return instance.startswith(PREFIX)


def instance_in(session: str) -> str | None:
    """The instance that a tmux session holds, if the session is one of Madrox's."""
    is_its = session.startswith(PREFIX) and _UUID.fullmatch(session.removeprefix(PREFIX))
    return instance_of(session.removeprefix(PREFIX)) if is_its else None
