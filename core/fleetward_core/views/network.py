"""The Network page's view: parents and children, waits between peers, and load."""

from dataclasses import dataclass, field

from fleetward_core.views import View


@dataclass(frozen=True, kw_only=True)
class ParentLink:
    parent: str
    child: str
    is_subagent: bool


@dataclass(frozen=True, kw_only=True)
class WaitLink:
    waiter: str
    awaited: str
    in_ring: bool  # part of a cycle of waits


@dataclass(frozen=True, kw_only=True)
class InstanceLoad:
    instance: str
    state: str
    busy_ratio: float | None
    queued: int | None


@dataclass(frozen=True, kw_only=True)
class NetworkView(View):
    NAME = "network"

    family: list[ParentLink]
    waits: list[WaitLink]
    states: dict[str, str]  # of each instance that a link names
    load: list[InstanceLoad]
    names: dict[str, str] = field(default_factory=dict)  # of the known instances here, for people
