"""Builds the Incident page's view: one incident, with the screen and score at its detection."""

from fleetward.api.views.context import Scope, ViewContext
from fleetward.api.views.fleet import incidents
from fleetward.api.views.scores import latest_events, scores
from fleetward_core.views import parse
from fleetward_core.views.incident import IncidentDetail, IncidentLink, IncidentView
from fleetward_store.journal import Journal

_AROUND_S = 120
_AFTER_DETECTION_S = 900


def incident(context: ViewContext, scope: Scope) -> IncidentView:
    """With no subject, shows the newest open incident, or else the newest of all."""
    others = incidents(context, scope, context.selection(scope))
    if not (scope.subject or others):
        return IncidentView()
    number = (scope.subject or str(others[0].id)).removeprefix("#")
    links = [parse(IncidentLink, vars(row)) for row in others]
    wanted = int(number) if number.isdecimal() and len(number) < 18 else None
    found = next(
        iter(Journal(context.queries.database).incidents("WHERE id = $id", id=wanted)), None
    )
    if found is None:
        return IncidentView(others=links)
    end = min((found.closed_at or scope.now) + _AROUND_S, found.detected_at + _AFTER_DETECTION_S)
    end = max(min(end, scope.now), found.detected_at)
    events = latest_events(context, found.instance, end)
    screens = context.queries.database.read(
        "SELECT screen FROM screens WHERE incident_id = $id", id=found.id
    )["screen"].to_pylist()
    return IncidentView(
        others=links,
        incident=parse(IncidentDetail, context.queries.incident(found.id)),
        screen=screens[0] if screens else None,
        is_elsewhere=found.host is not None,
        is_of_an_instance=not events.is_empty() or found.instance in context.queries.remote_names(),
        scores=scores(
            context, events, (found.onset_at - _AROUND_S, end), found.detected_at, found.run
        ),
    )
