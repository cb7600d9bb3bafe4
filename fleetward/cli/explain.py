"""The command that tells an incident's story."""

from collections.abc import Iterator

from fleetward.cli import output
from fleetward.cli.options import Commands, Config, IncidentId, Json
from fleetward.cli.read import open_reports
from fleetward_core.client import Row
from fleetward_core.formatting.stories import story
from fleetward_core.text import inert, local_time

_SCREEN_LINES = 15


def explain(incident: IncidentId, as_json: Json = False, config: Config = None) -> None:
    """Tell what was seen in an incident, what was decided and why, and how it ended."""
    with open_reports(config) as queries:
        row = queries.incident(incident)
    if as_json:
        output.print_json(row)
    else:
        print("\n".join(map(inert, _lines(row))))


def _lines(row: Row) -> Iterator[str]:
    yield f"Incident {row['id']}: {row['instance']}, {row['kind']}"
    for step in story(row):
        yield f"{local_time(step.at)}  {step.text}" if step.at else step.text
        yield from (f"    {label + ':':<10}{text}" for label, text in step.details.items())
        shown = [line for line in (step.screen or "").splitlines() if line.strip()]
        yield from (f"    | {line}" for line in shown[-_SCREEN_LINES:])


COMMANDS: Commands = {"explain": explain}
