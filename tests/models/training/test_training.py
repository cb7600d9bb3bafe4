"""Evaluation, training and tuning, on an invented fleet."""

import pickle
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.ensemble import IsolationForest
from skops import io

from fleetward_core.errors import FleetwardError
from fleetward_core.settings import DetectSettings, Settings
from fleetward_core.views.models import Catches
from fleetward_models.evaluation import scoring
from fleetward_models.evaluation.cross_validation import CrossValidation
from fleetward_models.evaluation.examples import examples
from fleetward_models.evaluation.labels import Label, read_labels
from fleetward_models.forests.drift import Drift
from fleetward_models.forests.quick_forest import QuickForest
from fleetward_models.forests.registry import ActiveModel, ModelRegistry
from fleetward_models.forests.shipped import shipped_model
from fleetward_models.replay.history import load_history
from fleetward_models.training import train, tune
from notebooks import sample_fleet
from tests.support import EXAMPLE_RUN
from tests.support.daemon import fleetward, fleetward_json, refusal
from tests.support.scenario import Scenario, history_of, in_pane

SETTINGS = Settings()


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return sample_fleet.write(tmp_path_factory.mktemp("fleet"))


@pytest.fixture(scope="module")
def history(files):
    return load_history([files[0]])


@pytest.fixture(scope="module")
def labels(files):
    return read_labels(files[1])


@pytest.fixture(scope="module")
def trained(history, labels):
    return train.train(history, labels, SETTINGS, shipped_model(), seed=1, now=0)


def scores(history, labels):
    validation = CrossValidation.fair(history, labels, SETTINGS, shipped_model(), 0)
    scorer = scoring.AlarmScorer(history, labels)
    return {
        s.detector: s for s in scoring.evaluate(history, scorer, validation, SETTINGS).detectors
    }


def test_each_detector_and_each_peer_is_scored(history, labels):
    found = scores(history, labels)
    assert (found["all detectors"].caught, found["all detectors"].flagged) == (12, 0)
    assert found["silence"].caught_by_label == {"loop": 0, "stall": 4, "degraded": 0}
    assert found["Gemini CLI's rules"].caught_by_label == {"loop": 4, "stall": 0, "degraded": 0}
    assert found["forest alone"].caught_by_label["degraded"] == 4
    share = found["all detectors"].caught_share
    assert (round(share.low, 2), share.high) == (0.76, 1)  # Wilson's interval for 12 of 12
    assert found["exact_loop"].tokens_after_alarm.value == pytest.approx(15 * 3325, rel=0.1)


def test_an_alarm_outside_a_labels_span_does_not_count(history):
    start = history.events.filter(instance="run-3")["received_at"].min()
    spans = [
        Label("run-3", "loop", "", start, start + 60),
        Label("run-3", "healthy", "", start + 60),
    ]
    score = scores(history.only({"run-3"}), spans)["all detectors"]
    assert (score.caught, score.flagged) == (0, 1)


def test_no_model_judges_a_group_that_it_was_fitted_on(history, labels, trained):
    validation = CrossValidation.fair(history, labels, SETTINGS, trained.model, 0)
    assert sorted(name for _, names in validation.models for name in names) == sorted(
        history.horizons
    )
    for model, names in validation.models:
        assert not any(model.has_seen(label.group) for label in labels if label.instance in names)
        assert any(model.has_seen(label.group) for label in labels)


def test_injected_faults_are_caught_and_timed_from_their_onset(history, labels):
    validation = CrossValidation([(shipped_model(), set(history.horizons))])
    scorer = scoring.AlarmScorer(history, labels)
    settings = Settings(detect={"stuck_s": 300})  # by default, a span's hang is given longer
    rows = scoring.evaluate_injected(history, scorer, validation, settings, 0)
    found = {row.fault: row for row in rows if row.detector == "all detectors"}
    assert all(row.caught >= 0.9 * row.runs > 30 for row in found.values())
    assert 300 < found["hang"].mttd_s.value <= 305


def test_runs_that_rules_or_people_marked_bad_are_not_learnt_from(history):
    ticks = examples(history, [Label("run-0", "bad", "run-0")], SETTINGS)
    left_out = set(ticks.filter(~pl.col("healthy"))["instance"])
    assert {"run-0", "run-3", "run-8", "run-13"} <= left_out
    assert len(left_out) == 13


def test_training_is_seeded_and_survives_its_file(history, labels, trained, tmp_path):
    registry, features = ModelRegistry(tmp_path), history.features(SETTINGS)
    again = train.train(history, labels, SETTINGS, shipped_model(), seed=1, now=0)
    loaded = registry.load(registry.add(again.model).name)
    assert loaded.score(features).equals(trained.model.score(features))
    assert loaded.summary == trained.model.summary


def test_enough_reviewed_incidents_add_a_classifier():
    scenarios = [in_pane(instance=f"a{n}", start=n).work(40, after=5) for n in range(56)]
    for scenario in scenarios[:16]:
        scenario.wait(280).work()
    marks = [
        Label(s.instance, "stuck", s.instance, s.now - 250, s.now - 10) for s in scenarios[:16]
    ]
    for given, has_classifier in ((marks, True), (marks[:4], False)):
        result = train.train(history_of(scenarios), given, SETTINGS, shipped_model(), 0, 0)
        assert ("classifier" in [s.name for s in result.model.scorers]) == has_classifier
        assert (result.new.real.caught > result.old.real.caught) == has_classifier


def test_a_model_is_no_worse_only_if_it_loses_no_real_catch_and_flags_no_more():
    def result(real, spliced, flagged):
        catches = (Catches(caught=caught, bad=9) for caught in (real, spliced))
        return train.HoldoutResult(*catches, flagged, healthy=50)

    old = result(5, 5, 1)
    assert old.is_no_worse_than(old)
    assert result(6, 4, 1).is_no_worse_than(old)
    for worse in (result(4, 9, 0), result(5, 4, 1), result(9, 9, 2)):
        assert not worse.is_no_worse_than(old)


def test_real_and_spliced_runs_are_counted_apart_for_both_models(history, labels, trained):
    new, old = trained.model.summary["held_out"], trained.model.summary["compared_with"]
    assert (old["name"], old["held_out"]["seen"], new["seen"]) == ("shipped", 0, 0)
    for counts in (new, old["held_out"]):
        assert (counts["real"]["bad"], counts["healthy"]) == (3, 12)
        assert counts["bad"] - 3 == counts["spliced"]["bad"] > 0

    labels = [replace(label, cause="injected", has_real_times=False) for label in labels]
    again = train.train(history, labels, SETTINGS, trained.model, seed=2, now=0)
    assert (again.new.real.bad, again.new.spliced.bad, again.new.seen) == (0, 0, 0)
    assert again.old.seen > 0


def test_the_list_shows_both_models_results_and_an_older_files_totals(trained, home):
    registry = ModelRegistry.of(home)
    registry.add(trained.model)
    totals = {"caught": 7, "bad": 9, "flagged": 1, "healthy": 12}
    registry.add(replace(trained.model, summary={"runs": 36, "held_out": totals}))
    shown = " ".join(fleetward("models", "list").stdout.split())
    assert f"shipped {trained.new.real.caught}/3 vs {trained.old.real.caught}/3" in shown
    assert "catches 7 of 9 bad, real or spliced, and flags 1 of 12" in shown


def rewritten(file, **changes):
    content = io.load(file, trusted=["sklearn.tree._tree.Tree"])
    content["scorers"][0] |= changes.pop("scorer", {})
    return io.dumps(content | changes)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda file: file.read_bytes()[:999], "zip file"),
        (lambda file: pickle.dumps({}), "zip file"),
        (lambda file: rewritten(file, format_version=2), "newer fleetward"),
        (lambda file: rewritten(file, scorer={"inputs": ("mood",)}), "features .* lacks"),
        (lambda file: rewritten(file, summary=print), "Untrusted"),
    ],
)
def test_a_bad_model_is_refused_and_the_shipped_one_goes_on(trained, tmp_path, spoil, cause):
    registry = ModelRegistry(tmp_path)
    registry.use(registry.add(trained.model).name)
    file = tmp_path / "model-1.skops"
    file.write_bytes(spoil(file))
    with pytest.raises(FleetwardError, match=cause):
        registry.use("model-1")
    assert ActiveModel(registry)() is shipped_model()


def test_the_model_in_use_follows_the_registry_and_rolls_back(trained, tmp_path):
    registry = ModelRegistry(tmp_path)
    in_use = ActiveModel(registry)
    for name in (registry.add(trained.model).name, "shipped"):
        registry.use(name)
        assert in_use().name == name


def test_drift_is_reported_only_when_much_work_is_unlike_the_models(history):
    def warning(*instances):
        drift, model = Drift(), shipped_model()
        ticks = model.score(history.only(instances).features(SETTINGS))
        drift.observe(model, pl.concat(20 * [ticks]))
        return drift.warning()

    assert warning("run-0", "run-1", "run-2") is None
    assert "slowdown" in warning("run-13")


@pytest.mark.parametrize(("groups", "holds_up"), [(15, True), (12, False)])
def test_a_tuned_threshold_holds_up_only_if_enough_held_out_groups_gain(
    groups, holds_up, monkeypatch
):
    monkeypatch.setattr(tune, "_LIMITS", ("stuck_s", "loop_repeats"))
    stories = [Scenario(f"a{n}", start=1000 * n).prompt().work() for n in range(18)]
    labels = [Label(s.instance, "healthy", s.instance) for s in stories[15:]]
    for number, story in enumerate(stories[:15]):
        story.wait(850).work(1)
        labels.append(Label(story.instance, "stall", str(number % groups)))
    blind = Settings(detect=DetectSettings(stuck_s=1200, false_alarm_rate=0, degraded_s=5000))
    tuned = tune.tune(history_of([s.end() for s in stories]), labels, blind, shipped_model(), 0)
    assert tuned.changes == {"stuck_s": 720}
    assert tuned.after.caught > tuned.before.caught
    assert (tuned.p_value, tuned.holds_up) == (pytest.approx(0.5 ** (groups // 3)), holds_up)


def test_tune_says_to_keep_the_defaults_when_nothing_is_gained(files, monkeypatch):
    monkeypatch.setattr(tune, "_LIMITS", ("loop_repeats",))
    runs = [files[0] / f"run-{number}.jsonl" for number in (0, 3, 15, 18, 25, 30)]
    shown = fleetward("tune", *runs, "--labels", files[1]).stdout
    assert shown.endswith("# No change did better: keep the defaults.\n[detect]\n")


@pytest.mark.integration
def test_train_on_the_store_then_list_and_roll_back(files):
    assert "too little history" in refusal("train", EXAMPLE_RUN)
    fleetward("import", files[0])
    assert "now in use" in fleetward("train").stdout
    assert fleetward("models", "use", "shipped").returncode == 0
    listed = [(row["name"], row["in_use"]) for row in fleetward_json("models", "list")]
    assert listed == [("shipped", True), ("model-1", False)]


def test_evaluate_without_labels_gives_alarm_rates_and_takes_changed_settings():
    def flagged(*options):
        return fleetward_json("evaluate", EXAMPLE_RUN, *options)["detectors"][0]["flagged"]

    assert (flagged(), flagged("--set", "detect.loop_repeats=9")) == (1, 0)
    assert "no model 'x'" in refusal("replay", EXAMPLE_RUN, "--model", "x")


def test_a_few_runs_that_the_model_has_seen_are_judged_by_the_rules_alone(history, labels, trained):
    few = history.only([name for name in history.horizons if trained.model.has_seen(name)][:5])
    validation = CrossValidation.fair(few, labels, SETTINGS, trained.model, 0)
    assert (
        validation.has_forest,
        validation.scored(few.features(SETTINGS))["forest_rate"].min(),
    ) == (
        False,
        1,
    )


def test_a_model_that_cannot_be_tested_is_not_made(history):
    labels = [Label(name, "healthy", str(n % 3)) for n, name in enumerate(history.horizons)]
    with pytest.raises(FleetwardError, match="too little history to test"):
        train.train(history, labels, SETTINGS, shipped_model(), seed=1, now=0)


def test_the_quick_scores_are_the_forests_own():
    fitted_on, rows = np.split(np.random.default_rng(0).random((1500, 4)) ** 3, [400])
    forest = IsolationForest(n_estimators=20, random_state=0).fit(fitted_on)
    assert QuickForest.of(forest).scores(rows) == pytest.approx(-forest.score_samples(rows))
