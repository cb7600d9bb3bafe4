"""`subscribe`: iterate over the fleet's events, such as state changes and incidents."""

import asyncio
import time
from collections import deque
from dataclasses import fields
from typing import Any, Generic, TypeVar, cast, overload

from fleetward_core.compat import Self
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_core.stream import (
    EVENT_TYPES,
    DecisionEvent,
    ErrorEvent,
    Event,
    HealthEvent,
    IdleEvent,
    IncidentEvent,
    MessageEvent,
    ProgressEvent,
    StateEvent,
    TaskEvent,
)
from fleetward_sdk.connection import Connection, DaemonUnavailableError

__all__ = [
    "DecisionEvent",
    "ErrorEvent",
    "Event",
    "HealthEvent",
    "IdleEvent",
    "IncidentEvent",
    "MessageEvent",
    "ProgressEvent",
    "StateEvent",
    "Subscription",
    "TaskEvent",
    "subscribe",
]

_E = TypeVar("_E", bound=Event)

_POLL_S = 0.25


class Subscription(Generic[_E]):
    """A stream of events, for `for` or `async for`. It waits while the daemon is down."""

    def __init__(self, wanted: dict[str, Any], cursor: str | None) -> None:
        self._connection = Connection(Home.locate())
        self._wanted = wanted
        self._cursor = cursor  # after the last event that was fetched
        self._fetched: deque[_E] = deque()

    def get(self, timeout_s: float | None = None) -> _E | None:
        """Returns the next event, or None if none arrives within the timeout."""
        deadline = time.monotonic() + (float("inf") if timeout_s is None else timeout_s)
        while not (self._fetched or self._buffer(self._fetch())):
            if (left_s := deadline - time.monotonic()) <= 0:
                return None
            time.sleep(min(left_s, _POLL_S))
        return self._fetched.popleft()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> _E:
        return cast("_E", self.get())

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> _E:
        # `_fetch` changes no state, so a cancelled wait loses no event.
        while not (self._fetched or self._buffer(await asyncio.to_thread(self._fetch))):
            await asyncio.sleep(_POLL_S)
        return self._fetched.popleft()

    def _fetch(self) -> dict[str, Any]:
        try:
            return dict(self._connection.call("events", {"cursor": self._cursor, **self._wanted}))
        except DaemonUnavailableError:
            return {"events": [], "cursor": self._cursor}

    def _buffer(self, page: dict[str, Any]) -> bool:
        self._cursor = page["cursor"]
        for row in page["events"]:
            kind = EVENT_TYPES[row["type"]]
            known = {field.name: row.get(field.name) for field in fields(kind)}
            self._fetched.append(cast("_E", kind(**known)))
        return bool(self._fetched)


@overload
def subscribe(
    *, instance: str | None = None, cursor: str | None = None, since: float | None = None
) -> Subscription[Event]: ...
@overload
def subscribe(
    *types: type[_E],
    instance: str | None = None,
    cursor: str | None = None,
    since: float | None = None,
) -> Subscription[_E]: ...
def subscribe(
    *types: type[Event],
    instance: str | None = None,
    cursor: str | None = None,
    since: float | None = None,
) -> Subscription[Any]:
    """Subscribes to these event types, or all. Starts after `cursor`, else at `since`, else now."""
    for each in types:
        if each is not Event and each not in EVENT_TYPES.values():
            raise FleetwardError(f"subscribe takes classes such as IncidentEvent, not {each!r}")
    names = [name for name, kind in EVENT_TYPES.items() if issubclass(kind, types or Event)]
    start = time.time() if since is None else since
    return Subscription({"types": names, "instance": instance, "since": start}, cursor)
