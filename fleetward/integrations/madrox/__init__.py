"""Support for Madrox, an orchestrator that runs coding CLIs in tmux sessions of its own."""

from fleetward.integrations.base import Integration, IntegrationContext, IntegrationParts
from fleetward.integrations.madrox import names, records
from fleetward.integrations.madrox.dialect import MadroxDialect
from fleetward_collector.importing.log_format import LogFormat
from fleetward_terminal.tmux import ForeignSessions


def _connect(context: IntegrationContext) -> IntegrationParts:
    from fleetward.integrations.madrox.wiring import connect  # too slow to load for `run`

    return connect(context)


INTEGRATION = Integration(
    connect=_connect,
    log_format=LogFormat(
        "a Madrox log", records.recognises, records.read_for_import, MadroxDialect
    ),
    sessions=ForeignSessions(
        names.PREFIX, "Madrox kills sessions that begin so", names.instance_in
    ),
)
