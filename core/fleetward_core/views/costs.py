"""What runs cost and wasted, and what history there is to import. The fields are public keys."""

from dataclasses import dataclass

from fleetward_core.views import View
from fleetward_core.views.fleet import Spending


@dataclass(frozen=True, kw_only=True)
class Waste:
    """What was spent between the onsets of incidents and the last time that they held."""

    time_s: float
    tokens: int
    cost_usd: float | None  # None if there were calls, and none has a price


@dataclass(frozen=True, kw_only=True)
class WastefulRun:
    """A top-level run that had an incident. Its figures include its sub-agents'."""

    instance: str
    run: str | None
    title: str | None  # its first prompt
    client: str | None
    project: str | None
    started_at: str
    kinds: list[str]
    incidents: int
    worst_incident: int  # the id of the longest
    waste: Waste
    cost_usd: float | None  # this and the two times are of the whole run
    busy_s: float | None  # in mid-turn
    productive_s: float | None  # in mid-turn and progressing
    role: str | None = None  # the name of a framework's agent


@dataclass(frozen=True, kw_only=True)
class CostShare:
    name: str | None  # a day, a project or a model
    cost_usd: float | None
    tokens: int
    unpriced_calls: int


@dataclass(frozen=True, kw_only=True)
class CostsView(View):
    NAME = "costs"

    runs: int
    runs_wrong: int
    runs_unchecked: int  # imported without detection
    spending: Spending
    waste: Waste
    wasteful: list[WastefulRun]  # the worst of them, by money, then tokens, then time
    by_day: list[CostShare]  # oldest first, in the viewer's time zone
    by_project: list[CostShare]  # dearest first
    by_model: list[CostShare]


@dataclass(frozen=True, kw_only=True)
class ClientHistory:
    client: str
    folder: str
    conversations: int


@dataclass(frozen=True, kw_only=True)
class HistoryView(View):
    """The conversations that clients have kept on the daemon's machine."""

    NAME = "history"

    clients: list[ClientHistory]
