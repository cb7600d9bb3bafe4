"""`fleetward.query()` and `fleetward.features()` with no daemon."""

from datetime import timedelta

import polars as pl
import pytest

import fleetward
from tests.support import FIXTURES
from tests.support.daemon import in_this_process


def test_the_store_gives_the_features_that_its_files_do(home):
    folder = FIXTURES / "frameworks" / "strands-default"
    assert in_this_process(["import", str(folder)]).returncode == 0
    calls = fleetward.query("SELECT count(*) FROM events WHERE kind = 'tool_call'")
    assert calls.item() == 12
    stored, read = fleetward.features(), fleetward.features(folder)
    assert stored.schema == read.schema
    assert stored["stale_calls"].to_list() == read["stale_calls"].to_list() != []


def test_a_home_with_no_store_gives_empty_frames(home):
    assert fleetward.query("SELECT instance FROM events").schema == {"instance": pl.String}
    assert fleetward.features().select("instance", "score").is_empty()
    assert not home.database.exists()


def test_sums_durations_and_repeated_names_are_usable(home):
    frame = fleetward.query("SELECT sum(2) AS n, INTERVAL 90 SECOND AS n, NULL::INTERVAL AS none")
    assert frame.rows(named=True) == [{"n": 2, "n_": timedelta(seconds=90), "none": None}]
    assert frame.schema["n"] == pl.Int64


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("DELETE FROM events", "one SELECT"),
        ("SELECT nothing FROM events", "nothing"),
        ("SELECT [INTERVAL 1 DAY]", "cast it to VARCHAR"),
    ],
)
def test_a_bad_query_names_its_cause(home, sql, cause):
    with pytest.raises(fleetward.FleetwardError, match=cause):
        fleetward.query(sql)
