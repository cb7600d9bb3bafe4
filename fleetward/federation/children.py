"""Keeps the latest snapshot of each child daemon, and detects a child that has gone silent."""

import logging
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from fleetward.federation.protocol import Snapshot, qualified
from fleetward_core.client import Row
from fleetward_core.errors import FleetwardError
from fleetward_core.incidents import Assessment, Finding
from fleetward_core.settings import Settings
from fleetward_core.text import counted, duration, iso_time
from fleetward_core.vocabulary import PARENT, IncidentKind
from fleetward_models.groups import group_assessment

_HOST_PREFIX = "host:"
_SKEW_S = 30  # a child's clock that is further off than this causes a warning
_SUMMARY_TIMES = ("assessed_at", "last_seen_at")

log = logging.getLogger(__name__)


class ChildHost(BaseModel):
    """The last report of one child, as it is saved."""

    heard_at: float  # when a report last showed a new tick
    skew_s: float  # how far its clock is behind ours
    snapshot: Snapshot


class ChildHosts:
    """The parent's registry of children. It also detects a child that has gone silent."""

    def __init__(self, folder: Path, settings: Settings) -> None:
        """Children are saved in `folder`, so one that dies while the parent is down is noticed."""
        self._folder = folder
        self._settings = settings
        self._lock = threading.Lock()
        # Replaced and never mutated, so any thread may read it.
        self.known: dict[str, ChildHost] = {}
        for file in sorted(folder.glob("*.json")):
            try:
                self.known[file.stem] = ChildHost.model_validate_json(file.read_bytes())
            except (OSError, ValueError):
                log.warning("cannot read %s, so that host is unknown until it reports", file)

    def record_snapshot(self, host: str, snapshot: Snapshot, now: float) -> None:
        with self._lock:
            before = self.known.get(host)
            # A child whose decision loop has stalled counts as silent, though it still reports.
            stalled = before if before and before.snapshot.ticked_at == snapshot.ticked_at else None
            child = ChildHost(
                heard_at=stalled.heard_at if stalled else now,
                skew_s=now - snapshot.sent_at,
                snapshot=snapshot,
            )
            self.known = self.known | {host: child}
            with suppress(OSError):  # it is written again in a few seconds
                self._folder.mkdir(exist_ok=True)
                draft = self._folder / f"{host}.draft"
                draft.write_text(child.model_dump_json(), "utf-8")
                draft.replace(self._folder / f"{host}.json")
        if before is None:
            log.info("the host %s reports here", host)

    def forget(self, host: str) -> None:
        with self._lock:
            if host not in self.known:
                raise FleetwardError(f"there is no host {host!r}; see `fleetward hosts list`")
            (self._folder / f"{host}.json").unlink(missing_ok=True)
            self.known = {name: child for name, child in self.known.items() if name != host}

    def locate(self, name: str) -> tuple[str, str] | None:
        """The instance and the host that a name of the form `instance@host` stands for."""
        instance, _, host = name.rpartition("@")
        rows = child.snapshot.instances if (child := self.known.get(host)) else []
        return (instance, host) if any(row.instance == instance for row in rows) else None

    def assess(self, now: float, awake_since: float) -> Iterator[Assessment]:
        for host, child in self.known.items():
            finding, heard_at = None, child.heard_at
            # Time in which the parent was down or asleep is not the child's silence.
            if now - max(heard_at, awake_since) > self._settings.hosts.silent_s:
                count = sum(row.is_open for row in child.snapshot.instances)
                evidence = (
                    f"no tick of its daemon has been reported for {duration(now - heard_at)}; "
                    f"it had {counted(count, 'open instance')}"
                )
                finding = Finding("silent_host", IncidentKind.SILENT_HOST, 1, evidence, heard_at, 0)
            yield group_assessment(_HOST_PREFIX + host, now, finding, None, heard_at, heard_at)

    def instances(self) -> Iterator[Row]:
        """The children's rows for `status`, with times converted to this host's clock."""
        for host, child in self.known.items():
            for row in (each.model_dump() for each in child.snapshot.instances):
                times = {key: row[key] and row[key] + child.skew_s for key in _SUMMARY_TIMES}
                yield row | times | {"instance": qualified(row["instance"], host), "host": host}

    def rows(self, now: float) -> list[Row]:
        return [
            {
                "host": host,
                "is_silent": now - child.heard_at > self._settings.hosts.silent_s,
                "heard_at": iso_time(child.heard_at),
                "instances": sum(row.is_open for row in child.snapshot.instances),
                **child.snapshot.model_dump(include={"version", "mode", "paused", "kpis"}),
            }
            for host, child in sorted(self.known.items())
        ]

    def paused(self) -> list[str]:
        return [
            qualified(name, host)
            for host, child in self.known.items()
            for name in child.snapshot.paused
            if name != PARENT
        ]

    def warnings(self) -> list[str]:
        return [
            f"the clock of {host} is {duration(abs(child.skew_s))} off, and so are its incidents"
            for host, child in self.known.items()
            if abs(child.skew_s) > _SKEW_S
        ]
