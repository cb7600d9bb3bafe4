"""The scopes and ids of fleetward's own records are stored, so a release must not change them."""

import time
from collections import Counter

from fleetward_collector.ingest import Ingest
from fleetward_collector.panes.conditions import PaneCondition
from fleetward_collector.panes.exporter import PaneExporter
from fleetward_collector.panes.tracker import PaneReport
from fleetward_collector.steps import HOOK_SCOPE, Step, StepKind, as_batch
from fleetward_core.binding import Binder
from fleetward_core.events import EventKind
from fleetward_core.settings import Settings
from fleetward_core.vocabulary import Activity
from fleetward_store.writer import Writer
from tests.support.intake import column


def test_a_step_has_the_id_that_earlier_releases_gave_it():
    step = Step(StepKind.TOOL_CALL, 5.0, "claude", "chat", tool="Bash", arguments={"a": 1})
    [log] = as_batch([step], HOOK_SCOPE, "api").logs
    assert (log.id, log.scope, log.service) == (-3739656602637366161, "fleetward.hook", "claude")


def test_pane_records_keep_the_scope_of_earlier_releases(database):
    now, working = time.time(), PaneCondition(Activity.WORKING)
    news = {EventKind.OUTPUT: now}
    report = PaneReport("api", "claude", None, working, now - 1, now, news, Counter(), None, None)
    with Writer(database, Settings().store) as writer:
        PaneExporter(Ingest(writer, Binder("secret"), time.time))([report])
    scopes = column(database, "SELECT scope FROM spans UNION ALL SELECT scope FROM metrics")
    assert scopes == ["fleetward_collector.terminal.export"] * 2
