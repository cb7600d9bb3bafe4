"""Limits the number of open instances, so that a flood cannot slow the tick or fill memory."""

import logging
from collections import OrderedDict

from fleetward_core.events import EventKind, Origin, Phase, TelemetryEvent
from fleetward_core.records import Batch
from fleetward_core.text import counted
from fleetward_core.vocabulary import Activity

_ENDS_REMEMBERED = 20_000
_REFUSALS_REMEMBERED = 20_000
_WARN_EVERY_S = 600

log = logging.getLogger(__name__)


class InstanceLimiter:
    """Admits new instances up to the limit. Bound agents and panes are always admitted."""

    def __init__(self, limit: int, forget_s: float) -> None:
        self._limit = limit
        self._forget_s = forget_s
        self._last_seen_at: OrderedDict[str, float] = OrderedDict()  # the longest silent first
        self._ended_at: OrderedDict[str, float] = OrderedDict()  # by the sender's clock
        self._refused_at: OrderedDict[str, float] = OrderedDict()  # the longest silent first
        self._warned_at = -float("inf")

    def __len__(self) -> int:
        return len(self._last_seen_at)

    def problems(self, now: float) -> list[str]:
        """An instance is unsupervised until it is admitted, ends or is forgotten."""
        count = sum(now - at <= self._forget_s for at in list(self._refused_at.values()))
        if not count:
            return []
        return [
            f"no supervision for {counted(count, 'instance')} past the limit of {self._limit}; "
            "raise receive.max_instances"
        ]

    def admit(self, batch: Batch, now: float) -> str | None:
        """Removes the events of instances over the limit, and returns a warning if it did."""
        while self._last_seen_at and now - next(iter(self._last_seen_at.values())) > self._forget_s:
            self._last_seen_at.popitem(last=False)
        by_instance: dict[str, list[TelemetryEvent]] = {}
        for event in batch.events:
            by_instance.setdefault(event.instance, []).append(event)
        refused = {
            name for name, events in by_instance.items() if not self._fits(name, events, now)
        }
        for name in by_instance:
            self._refused_at.pop(name, None)
        self._refused_at.update(dict.fromkeys(refused, now))
        while len(self._refused_at) > _REFUSALS_REMEMBERED:
            self._refused_at.popitem(last=False)
        if not refused:
            return None
        batch.events = [event for event in batch.events if event.instance not in refused]
        warning = (
            f"{self._limit} instances are open, so the records of new ones are stored "
            "but not supervised; raise receive.max_instances"
        )
        if now - self._warned_at > _WARN_EVERY_S:
            self._warned_at = now
            log.warning(warning)
        return warning

    def _fits(self, instance: str, events: list[TelemetryEvent], now: float) -> bool:
        if ends := [event.occurred_at for event in events if _is_end(event)]:
            self._ended_at[instance] = max(*ends, self._ended_at.pop(instance, 0.0))
            if len(self._ended_at) > _ENDS_REMEMBERED:
                self._ended_at.popitem(last=False)
        # A late record from before the end does not reopen the instance.
        if max(event.occurred_at for event in events) <= self._ended_at.get(instance, -1):
            if ends:
                self._last_seen_at.pop(instance, None)
            return True
        # Unbound senders must not crowd out an agent that we started, or see in a pane.
        is_unbound = all(event.origin == Origin.UNBOUND for event in events)
        if (
            is_unbound
            and instance not in self._last_seen_at
            and len(self._last_seen_at) >= self._limit
        ):
            return False
        self._last_seen_at[instance] = now
        self._last_seen_at.move_to_end(instance)
        return True


def _is_end(event: TelemetryEvent) -> bool:
    exited = event.kind == EventKind.ACTIVITY and event.name == Activity.EXITED
    return exited or (event.phase == Phase.ENDED and event.parent_run is None)
