"""The live states, fed a few events at a time, against a replay of all the events."""

import random

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fleetward_analytics.features import compute_features
from fleetward_analytics.frames import events_frame
from fleetward_analytics.live import LiveStates
from fleetward_analytics.snapshots import record_at
from fleetward_analytics.state.event import Event
from fleetward_core.events import EventKind, Phase
from fleetward_core.settings import Settings
from tests.support.scenario import START, Scenario

SETTINGS = Settings(instances=[{"match": "b", "detect": {"error_repeats": 3, "degraded_s": 60}}])
LENGTH_S = 2400


def anything(name, dice):
    scenario = Scenario(name, client="a-client", role="coder")
    moves = (
        lambda: scenario.work(dice.randint(1, 30), after=dice.choice([1, 4, 20])),
        lambda: scenario.work(3, after=dice.uniform(1, 9), tokens=dice.choice([None, 900])),
        lambda: scenario.repeat(dice.randint(1, 25), dice.choice("xy"), ok=dice.random() < 0.5),
        lambda: [scenario.call("x", "one").call("y", "two") for _ in range(4)],
        lambda: scenario.call("sleep 5", None),
        lambda: scenario.pane(dice.choice(["working", "at_prompt", "dialog", "compacting"])),
        lambda: scenario.wait(dice.uniform(0, 120)),
        lambda: scenario.add(
            dice.choice(list(EventKind)), name="progress", amount=dice.randint(0, 9)
        ),
        lambda: scenario.add(EventKind.TOOL_STARTED, phase=Phase.TOOL, name="bash"),
        lambda: scenario.add(EventKind.STREAMING, occurred_at=scenario.now - 50),
        lambda: scenario.add(EventKind.MODEL_CALL, occurred_at=scenario.now + 500, status_code=429),
        lambda: dice.choice([scenario.prompt, scenario.end])(),
    )
    while scenario.now < START + LENGTH_S:
        dice.choice(moves)()
    return scenario.events


@pytest.mark.parametrize("seed", range(2))
def test_it_gives_the_same_features_however_the_events_are_batched(seed):
    dice = random.Random(seed)
    events = events_frame([event for name in "abc" for event in anything(name, dice)])
    ticks = sorted(START + dice.uniform(0, LENGTH_S) for _ in range(8))
    live, found = LiveStates(SETTINGS, 5400), []
    for before, now in zip([0, *ticks], ticks, strict=False):
        fresh = events.filter(pl.col("received_at").is_between(before, now, "right"))
        live.extend(Event(*row) for row in fresh.iter_rows())
        found.append(live.features(list("abc"), now))
    expected = compute_features(record_at(events, ticks, SETTINGS))
    in_order = pl.concat(found).sort("instance", "now", maintain_order=True)
    assert_frame_equal(in_order.drop("fleet_cost_usd"), expected.drop("fleet_cost_usd"))
