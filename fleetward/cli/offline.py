"""The commands that study past runs."""

from fleetward.cli import output
from fleetward.cli.options import Commands, Config, Json, Paths
from fleetward_core.home import Home
from fleetward_core.text import counted


def replay(paths: Paths, as_json: Json = False, config: Config = None) -> None:
    """Show what would have been detected in past runs. Stores nothing."""
    from fleetward import replay as past
    from fleetward.config import load_settings
    from fleetward.reports import incident_row

    settings = load_settings(Home.locate(), config)
    history = past.load_history(paths)
    incidents = past.replay(history, settings)
    output.print_incidents([incident_row(incident) for incident in incidents], as_json)
    if not as_json:
        flagged = len({incident.instance for incident in incidents})
        print(
            f"\n{counted(len(incidents), 'incident')} in {flagged} "
            f"of {counted(len(history.horizons), 'instance')}."
        )
    output.fail_on(history.problems)


COMMANDS: Commands = {"replay": replay}
