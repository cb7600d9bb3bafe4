"""Builds the daemon's and the fleet's status, for the status bar, `status` and `doctor`."""

from fleetward.api.views.context import Scope, ViewContext
from fleetward_core.views import parse
from fleetward_core.views.status import DaemonStatus, FleetStatus, IncidentRow
from fleetward_core.vocabulary import DecisionStatus, Verdict
from fleetward_models.forests.registry import ModelRegistry

_WAITING_FOR_A_PERSON = (DecisionStatus.PROPOSED, DecisionStatus.SENT)


def daemon_status(context: ViewContext, scope: Scope) -> DaemonStatus:
    """Needs a running daemon. Reads nothing from the store, so it answers even if that is slow."""
    assert context.live
    late_s = scope.now - context.live.ticked_at
    is_stale = late_s > context.queries.settings.blind_after_s
    return parse(
        DaemonStatus,
        {
            **context.live.about(),
            **context.queries.outline(),
            "host_modes": context.live.host_modes(),
            "is_live": True,
            "models_changed_at": ModelRegistry.of(context.home).changed_at(),
            "stale_s": late_s if is_stale else None,
        },
    )


def fleet_status(context: ViewContext, scope: Scope) -> FleetStatus:
    instances, waiting = context.queries.statuses(), needs_you(context)
    daemon = daemon_status(context, scope)
    return FleetStatus(**vars(daemon), instances=instances, needs_you=waiting)


def needs_you(context: ViewContext) -> list[IncidentRow]:
    """The incidents that wait for a person, most urgent first. No filter may hide them."""
    waiting = [
        row
        for row in context.queries.incidents_where("closed_at IS NULL AND acknowledged_at IS NULL")
        if row.verdict != Verdict.WRONG
        and row.decisions
        and row.decisions[-1].status in _WAITING_FOR_A_PERSON
    ]
    return sorted(waiting, key=lambda row: row.decisions[-1].priority)
