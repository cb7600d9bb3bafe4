"""Two healthy agents and a disk that fills up. Run with a folder on a small file system."""

import json
import sys
from contextlib import suppress
from pathlib import Path

from fleetward_core.records import Batch
from fleetward_store.database import Database
from fleetward_store.writer import Writer
from tests.support.scenario import in_pane
from tests.support.supervisor_harness import SupervisorHarness

TICK_S = 20


def fill(filler):
    with suppress(OSError), filler.open("ab", buffering=0) as file:
        while True:
            file.write(bytes(4096))


def main(folder):
    scenarios = [in_pane(instance=name).work() for name in ("api", "web")]
    refusals, filler = [], folder / "filler"
    with Database(folder / "store.duckdb") as database:
        run, writer = SupervisorHarness(database, *scenarios, tick_s=TICK_S), Writer(database)

        def attempt(step):
            try:
                step()
            except Exception as error:
                refusals.append(str(error))

        def work_for(seconds):
            """Telemetry that is refused is never sent again."""
            for _ in range(seconds // TICK_S):
                events = []
                for scenario in scenarios:
                    events += scenario.work(2, after=TICK_S / 2).events
                    scenario.events = []
                run.clock.now = scenarios[0].now
                attempt(lambda events=events: writer.write(Batch(events=events)))
                attempt(run.supervisor.tick)
                attempt(run.supervisor.settle)

        work_for(40)
        fill(filler)
        work_for(340)
        filler.unlink()
        while_full = len(refusals)
        run.supervisor.tick()  # before any telemetry has come again
        work_for(60)
        states = database.read("SELECT arg_max(state, ended_at) FROM states GROUP BY instance")
        return {
            "refusals": refusals[:while_full],
            "later_refusals": refusals[while_full:],
            "incidents": [incident.kind for incident in run.journal.incidents()],
            "messages": run.messages,
            "notices": [notice.text for notice in run.notices],
            "states": states[0].to_pylist(),
        }


if __name__ == "__main__":
    json.dump(main(Path(sys.argv[1])), sys.stdout)
