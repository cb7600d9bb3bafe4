"""The `explain` command, which prints one incident's timeline."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from fleetward.cli import output
from fleetward.cli.options import Commands, Config, IncidentId, Json
from fleetward.store_access import open_queries
from fleetward_core.formatting.phrases import subject_of
from fleetward_core.text import inert, local_time
from fleetward_core.views import parse

if TYPE_CHECKING:
    from fleetward_core.views.incident import IncidentDetail

_SCREEN_LINES = 15


def explain(incident: IncidentId, as_json: Json = False, config: Config = None) -> None:
    """Tell what was seen in an incident, what was decided and why, and how it ended."""
    from fleetward_core.views.incident import IncidentDetail

    with open_queries(config) as queries:
        row = queries.incident(incident)
    if as_json:
        output.print_json(row)
    else:
        print("\n".join(map(inert, _lines(parse(IncidentDetail, row)))))


def _lines(row: "IncidentDetail") -> Iterator[str]:
    from fleetward_core.formatting.incident_story import story_entries

    yield f"Incident {row.id}: {subject_of(row)}, {row.kind}"
    for entry in story_entries(row):
        yield f"{local_time(entry.at)}  {entry.text}" if entry.at else entry.text
        yield from (f"    {label + ':':<10}{text}" for label, text in entry.details.items())
        shown = [line for line in (entry.screen or "").splitlines() if line.strip()]
        yield from (f"    | {line}" for line in shown[-_SCREEN_LINES:])


COMMANDS: Commands = {"explain": explain}
