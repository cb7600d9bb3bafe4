"""Evaluation by source and by cause, on an invented fleet."""

from dataclasses import replace

import polars as pl
import pytest

from fleetward_core.errors import FleetwardError
from fleetward_core.settings import Settings
from fleetward_models.evaluation import scoring
from fleetward_models.evaluation.cross_validation import CrossValidation
from fleetward_models.evaluation.labels import Label, read_labels
from fleetward_models.forests.shipped import shipped_model
from fleetward_models.replay.history import History, load_history
from notebooks import sample_fleet
from tests.support.daemon import fleetward, refusal

SETTINGS = Settings()


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return sample_fleet.write(tmp_path_factory.mktemp("fleet"))


@pytest.fixture(scope="module")
def history(files):
    return load_history([files[0]])


@pytest.fixture(scope="module")
def labels(files):
    """Three sources, whose borders each split a group."""
    sources = 17 * ["a"] + 30 * ["b"] + 13 * ["c"]
    return [replace(x, source=s) for x, s in zip(read_labels(files[1]), sources, strict=True)]


def test_a_held_out_source_is_scored_by_no_forest_of_its_own_groups_or_a_barred_source(
    history, labels
):
    validation = CrossValidation.by_source(history, labels, SETTINGS, 0, never_fit=["c"])
    fitted_on = [
        {label.source for label in labels if model.has_seen(label.instance)}
        for model, _ in validation.models
    ]
    assert fitted_on == [{"b"}, set(), {"a", "b"}]
    for model, names in validation.models:
        assert not any(model.has_seen(label.group) for label in labels if label.instance in names)
    assert [validation.has_forest_for({name}) for name in ("run-0", "run-20")] == [True, False]


def test_holding_out_needs_two_sources_and_known_names(history, labels):
    with pytest.raises(FleetwardError, match="at least 2"):
        CrossValidation.by_source(history, labels[:5], SETTINGS, 0)
    with pytest.raises(FleetwardError, match="no source 'd'; the labels name a, b, c"):
        CrossValidation.fair(history, labels, SETTINGS, shipped_model(), 0, never_fit=["d"])


def test_scores_are_split_by_source_and_only_natural_faults_are_in_the_headline(history, labels):
    labels = [replace(x, cause="injected") if x.label == "stall" else x for x in labels[:30]]
    history = history.only({label.instance for label in labels})
    settings = Settings(detect={"degraded_s": 5000})  # so that only the forest sees a slow-down
    validation = CrossValidation([(shipped_model(), set(history.horizons))])
    found = scoring.evaluate(history, scoring.AlarmScorer(history, labels), validation, settings)
    assert (found.detectors[0].caught, found.detectors[0].bad, found.learned_only) == (4, 4, 2)
    assert [(s.source, s.caught, s.learned_only, s.healthy) for s in found.sources] == [
        ("a", 2, 1, 14),
        ("b", 2, 1, 10),
    ]
    assert [(c.cause, c.caught, c.bad, c.learned_only) for c in found.causes] == [
        ("injected", 2, 2, 0),
        ("natural", 4, 4, 2),
    ]


def test_rates_count_active_time_and_leave_out_invented_times(history):
    # 25 minutes of work, then a night, of which the first 5 minutes count.
    times = [*range(0, 1501, 100), 40_000]
    run = history.events[[0] * len(times)].with_columns(
        started_at=pl.lit(None, pl.Float64), received_at=pl.Series(times, dtype=pl.Float64)
    )
    names = ("real", "invented", "bad")
    runs = History.of(pl.concat(run.with_columns(instance=pl.lit(name)) for name in names))
    labels = [
        Label("real", "healthy", "1"),
        Label("invented", "healthy", "2", has_real_times=False),
        Label("bad", "loop", "3", has_real_times=False),
    ]
    score = scoring.AlarmScorer(runs, labels).score("", {name: [50.0] for name in names})
    assert (score.flagged, score.caught, score.seconds_after_alarm) == (2, 1, None)
    assert (score.active_hours, score.false_alarms_per_active_hour.value) == (0.5, 2)
    assert score.false_alarms_per_hour.value == pytest.approx(3600 / 40_000)


def test_the_command_takes_several_folders_and_labels_files(files, tmp_path):
    first, second = tmp_path / "first.csv", tmp_path / "second.csv"
    first.write_text("instance,label\nrun-0,healthy\nrun-3,loop\n")
    second.write_text(
        "instance,label,source,cause,times\nrun-8,stall,lab,Injected,invented\n,unlabelled,lab,,\n"
    )
    runs = [files[0] / f"run-{number}.jsonl" for number in (0, 3, 8)]
    command = ("evaluate", *runs, "--labels", first, "--labels", second)
    shown = " ".join(fleetward(*command, "--hold-out-sources").stdout.split())
    assert "fitted only on the other sources" in shown
    assert "leave out 1 run with invented times" in shown
    assert "lab (too few other runs for a forest)" in shown
    assert "injected 1/1" in shown
    second.write_text("instance,label\nrun-0,healthy\n")
    assert "second.csv:2: run-0 is already in the source" in refusal(*command)
