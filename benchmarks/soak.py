"""Simulates 30 days of 200 agents with churn, through ingest, the loop and retention.

usage: python -m benchmarks.soak
The clock leaps three hours between ticks, and the store's cap is cut to fit the thinned traffic.
"""

from itertools import islice

import psutil

from benchmarks.loop import START, BenchLoop, scratch_database
from benchmarks.traffic import requests
from fleetward_collector.ingest import Ingest
from fleetward_collector.otlp.from_protobuf import decode_protobuf
from fleetward_core.binding import Binder
from fleetward_core.settings import Settings
from fleetward_core.settings.intake import StoreSettings
from fleetward_store.retention import retain

_DAYS, _LEAPS_A_DAY = 30, 8
_AGENTS, _REPLACED_A_LEAP, _SPANS_A_LEAP = 200, 30, 10
# With a shorter tick, each leap would be blind time, in which no instance is ever forgotten.
_SETTINGS = Settings(store=StoreSettings(max_gb=0.04, archive_after_days=1)).model_copy(
    update={"tick_s": 86_400 / _LEAPS_A_DAY}
)
_REPORT = "day {}: {:.0f} MB of memory, {:.0f} MB of disk, and at most {:.0f} after any pass"


def main() -> None:
    with scratch_database() as (folder, database):
        loop = BenchLoop(database, _SETTINGS)
        ingest = Ingest(loop.writer, Binder("secret"), lambda: loop.now, _SETTINGS)
        most_disk = 0
        with loop.writer:
            for leap in range(1, _LEAPS_A_DAY * _DAYS + 1):
                loop.now, first = START + leap * 86_400 / _LEAPS_A_DAY, leap * _REPLACED_A_LEAP
                work = (
                    islice(requests(_SPANS_A_LEAP, 1, loop.now - 50, 5, agent), 1)
                    for agent in range(first, first + _AGENTS)
                )
                # Requests that are joined are one request.
                whole = b"".join(body for bodies in work for body in bodies)
                ingest.submit(decode_protobuf("traces", whole).batch).result()
                loop.tick()
                retain(database, _SETTINGS.store, loop.now)
                disk = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
                most_disk = max(most_disk, disk)
                if leap % (3 * _LEAPS_A_DAY) == 0:
                    memory = psutil.Process().memory_info().rss
                    day, sizes = leap // _LEAPS_A_DAY, (memory / 1e6, disk / 1e6, most_disk / 1e6)
                    print(_REPORT.format(day, *sizes))


if __name__ == "__main__":
    main()
