"""Measures the cost of a whole tick: reading events, features, detectors, policy and journal.

usage: python -m benchmarks.tick [INSTANCES...]
"""

import sys
from statistics import fmean, median

import psutil

from benchmarks.loop import START, BenchLoop, scratch_database
from benchmarks.traffic import store_work
from fleetward_core.settings import Settings
from fleetward_store.database import Database

_HOUR_S, _DAY_S = 3600, 86_400
_TICKS = 60  # five minutes, so that the work done once in that time is in the mean
_PAST_AGENTS = 20


def measure(instances: int, past_days: int = 0, recent_s: int = _HOUR_S) -> None:
    with scratch_database() as (_, database):
        _store_past(database, past_days)
        for start in range(int(START - recent_s), int(START), 300):
            store_work(database, range(instances), start, start + 300)
        events = database.read("SELECT count(*) FROM events")[0][0]
        loop = BenchLoop(database, Settings())
        first_s, costs = loop.tick(), []
        for _ in range(_TICKS):
            store_work(database, range(instances), loop.now, loop.now + loop.settings.tick_s)
            loop.now += loop.settings.tick_s
            costs.append(1000 * loop.tick())
        print(
            f"{instances} instances, {events} events: median {median(costs):.0f} CPU-ms, mean "
            f"{fmean(costs):.0f}, the first after a start {first_s:.1f} s; "
            f"{len(loop.supervisor.evaluator.evaluate())} assessments, "
            f"{psutil.Process().memory_info().rss >> 20} MiB",
            flush=True,
        )


def _store_past(database: Database, days: int) -> None:
    """Events, and a change of state every minute."""
    for day in range(days, 0, -1):
        start = START - _HOUR_S - day * _DAY_S
        store_work(database, range(_PAST_AGENTS), start, start + _DAY_S)
    with database.transaction() as cursor:
        cursor.execute("""
            INSERT INTO states BY NAME
            SELECT instance, 'active' AS state, 'working' AS activity, true AS progressing,
                received_at AS started_at, received_at + INTERVAL 1 MINUTE AS ended_at
            FROM events WHERE kind = 'activity' AND second(received_at) < 30
        """)


if __name__ == "__main__":
    if sys.argv[1:]:
        for size in sys.argv[1:]:
            measure(int(size))
    else:
        measure(40)
        measure(1000)
        measure(1000, past_days=30)
        measure(10_000, recent_s=600)  # an hour of them would take minutes to read at the start
