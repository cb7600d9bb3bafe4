"""The view that `doctor` checks: each instance's sources of data, and unrecognised telemetry."""

from dataclasses import dataclass

from fleetward_core.views import View


@dataclass(frozen=True, kw_only=True)
class InstanceSignals:
    instance: str
    has_pane: bool
    is_bound: bool  # some telemetry came with its token
    is_unbound: bool  # some came without
    calls: int
    calls_with_content: int
    has_tokens: bool
    has_cost: bool


@dataclass(frozen=True, kw_only=True)
class UnmatchedService:
    """A service whose records all matched no dialect."""

    service: str | None
    records: int
    commonest: str | None  # the most common name among them


@dataclass(frozen=True, kw_only=True)
class SignalsView(View):
    NAME = "signals"

    instances: list[InstanceSignals]
    unmatched: list[UnmatchedService]
