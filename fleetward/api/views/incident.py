"""One incident, with what was seen when it was detected."""

from fleetward.api.views.fleet import incidents
from fleetward.api.views.scores import latest_events, scores
from fleetward.api.views.source import Scope, ViewContext
from fleetward_core.client import Row
from fleetward_core.errors import FleetwardError
from fleetward_store.journal import Journal

_AROUND_S = 120
_AFTER_DETECTION_S = 900


def incident(source: ViewContext, scope: Scope) -> Row:
    """With no subject, the one that most wants looking at."""
    names = None if scope.is_everywhere else scope.names(source.queries.instances())
    others = incidents(source, scope, names)
    listing = [{key: row[key] for key in ("id", "instance", "kind")} for row in others]
    if not (scope.subject or others):
        return {"others": [], "incident": None}
    number = scope.subject or str(others[0]["id"])
    if not (number.isdecimal() and len(number) < 18):
        raise FleetwardError("an incident is named by its number; see `fleetward incidents`")
    found = Journal(source.queries.database).incident(int(number))
    end = min((found.closed_at or scope.now) + _AROUND_S, found.detected_at + _AFTER_DETECTION_S)
    end = max(min(end, scope.now), found.detected_at)
    events = latest_events(source, found.instance, end)
    saved = source.rows("SELECT screen FROM screens WHERE incident_id = $id", id=found.id)
    return {
        "others": listing,
        "incident": source.queries.incident(found.id),
        "screen": saved[0]["screen"] if saved else None,
        "is_elsewhere": found.host is not None,
        "is_of_an_instance": not events.is_empty()
        or any(row["instance"] == found.instance for row in source.queries.elsewhere()),
        "scores": scores(source, events, found.onset_at - _AROUND_S, end, found.detected_at),
    }
