"""Past runs on a real Dask scheduler with two workers: the results are those of one process."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

import dask
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fleetward.cli.offline import open_cluster
from fleetward_core.errors import FleetwardError
from fleetward_core.events import EventKind
from fleetward_core.settings import Settings
from fleetward_models.evaluation import scoring
from fleetward_models.evaluation.cross_validation import CrossValidation
from fleetward_models.evaluation.labels import read_labels
from fleetward_models.forests.shipped import shipped_model
from fleetward_models.replay import cluster as cluster_module
from fleetward_models.replay import dask_client, partitions
from fleetward_models.replay import history as history_module
from fleetward_models.replay.history import load_history
from fleetward_models.replay.incidents import replay
from fleetward_models.training import train
from notebooks import sample_fleet
from tests.support import EXAMPLE_RUN, wait_until
from tests.support.daemon import fleetward, fleetward_json, refusal
from tests.support.plugins import put_on_path, take_off_path, write_distribution
from tests.support.scenario import Scenario, history_of, in_pane, incidents_of
from tests.support.servers import dask_scheduler, dask_worker, free_ports

SETTINGS = Settings(
    detect={"service_runs": 10},
    instances=[{"match": "patient", "detect": {"stuck_in_pane_s": 900}}],
)


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dask")
    with dask_scheduler(folder) as (at, _), dask_worker(folder, at), dask_worker(folder, at):
        yield at


@pytest.fixture(scope="module")
def cluster(address):
    with open_cluster(address) as opened:
        opened.client.wait_for_workers(2, timeout=120)
        yield opened


@pytest.fixture(scope="module")
def fleet():
    """Each kind of trouble that spans instances, and hours enough for slices to leave rows out."""
    veteran = in_pane(instance="veteran").work(150, after=60)
    novice = in_pane(instance="novice", start=8500).work(2).wait(400)
    quiet = Scenario("quiet").prompt().work().wait(1500)
    patient = in_pane(instance="patient").work().wait(600)
    ring = [
        in_pane(instance=name).work().add(EventKind.WAIT, name=peer).wait(300)
        for name, peer in ("ab", "bc", "ca")
    ]
    down = [
        in_pane(instance=f"down-{n}", start=3000).work().pane("retrying").wait(200)
        for n in range(4)
    ]
    service = [
        Scenario(f"job-{n}", start=20 * n, client="shop").prompt().wait(1).end(ok=n < 150)
        for n in range(170)
    ]
    return history_of([veteran, novice, quiet, patient, *ring, *down, *service])


@pytest.fixture
def small_slices(monkeypatch):
    monkeypatch.setattr(cluster_module, "_POINTS_PER_SLICE", 1500)


def test_batches_and_parts_in_one_process_change_no_feature_or_incident(fleet, monkeypatch):
    model, whole = shipped_model(), fleet.features(SETTINGS)
    monkeypatch.setattr(history_module, "_POINTS_PER_BATCH", len(whole))
    incidents = replay(fleet, SETTINGS, model)
    monkeypatch.setattr(history_module, "_POINTS_PER_BATCH", len(whole) // 9)
    monkeypatch.setattr(history_module, "_EVENTS_PER_PART", len(fleet.events) // 5)
    monkeypatch.setattr(partitions, "_ROWS_AT_ONCE", 1)
    parts = fleet.parts(SETTINGS).gather(pl.DataFrame.clone)
    assert len(parts) > 2 and len(list(fleet.recordings(SETTINGS))) > 7
    assert_frame_equal(pl.concat(parts).sort("instance", maintain_order=True), whole)
    assert replay(fleet, SETTINGS, model) == incidents


@pytest.mark.integration
def test_features_are_the_same_with_baselines_from_peers_in_other_parts(
    cluster, fleet, small_slices
):
    parts = cluster.features(fleet, SETTINGS).gather(pl.DataFrame.clone)
    spread, alone = (
        frame.sort("instance", "now") for frame in (pl.concat(parts), fleet.features(SETTINGS))
    )
    assert len(parts) == 4
    assert_frame_equal(spread, alone, check_exact=True)
    assert spread.filter(instance="novice")["usual_wait_s"].max() == 60  # the veteran's


@pytest.mark.integration
def test_replay_finds_the_same_incidents_with_those_that_span_parts(cluster, fleet, small_slices):
    incidents = cluster.replay(fleet, SETTINGS, shipped_model())
    assert incidents == replay(fleet, SETTINGS, shipped_model())
    assert {"outage", "deadlock", "stuck"} <= {incident.kind for incident in incidents}
    assert "service:shop" in {incident.instance for incident in incidents}


@pytest.mark.integration
def test_fewer_instances_than_workers_and_none_at_all(cluster):
    scenarios = [in_pane().work().repeat(9)]
    found = cluster.replay(history_of(scenarios), Settings(), shipped_model())
    assert found == incidents_of(scenarios) != []
    assert cluster.replay(history_of([]), Settings(), shipped_model()) == []


@pytest.mark.integration
def test_training_and_evaluation_give_the_same_model_and_scores(cluster, tmp_path):
    runs, labels = sample_fleet.write(tmp_path, runs=45)
    alone, labels = load_history([runs]), read_labels(labels)
    features = alone.features(SETTINGS)

    def studied(history):
        trained = train.train(history, labels, SETTINGS, shipped_model(), seed=1, now=0)
        validation = CrossValidation([(trained.model, set(history.horizons))])
        scores = scoring.evaluate(
            history, scoring.AlarmScorer(history, labels), validation, SETTINGS
        )
        rates = trained.model.score(features)["forest_rate"].to_list()
        return trained.new, trained.old, trained.model.summary, rates, scores

    assert studied(replace(alone, cluster=cluster)) == studied(alone)


@pytest.mark.integration
def test_the_command_takes_an_address(address):
    found = fleetward_json("replay", EXAMPLE_RUN, "--scheduler", address)
    assert [incident["kind"] for incident in found] == ["loop"]


@pytest.mark.integration
def test_a_worker_that_is_killed_with_results_in_hand_changes_nothing(
    cluster, address, fleet, small_slices, tmp_path
):
    client = cluster.client
    others = set(client.nthreads())
    with dask_worker(tmp_path, address) as doomed, ThreadPoolExecutor(1) as background:
        [name] = wait_until(lambda: set(client.nthreads()) - others)
        replaying = background.submit(cluster.replay, fleet, SETTINGS, shipped_model())
        wait_until(lambda: any("recording" in key for key in client.has_what()[name]))
        doomed.send_signal(signal.SIGSTOP)
        assert not replaying.done()
        doomed.kill()
        assert replaying.result(120) == replay(fleet, SETTINGS, shipped_model())


@pytest.mark.integration
def test_workers_run_custom_detectors_and_must_have_the_same(address, cluster, tmp_path):
    source = """
busy = CustomDetector(kind="degraded", holds=pl.col("window_tool_calls") > 1, evidence="busy")
wrong = CustomDetector(kind="degraded", holds=pl.col("client") > 1, evidence="wrong")
"""
    write_distribution(tmp_path, "mine", source, {"busy": "mine:busy", "wrong": "mine:wrong"})
    with ExitStack() as stack:
        put_on_path(tmp_path)
        stack.callback(take_off_path, tmp_path)
        refused(address, "has none, and this command has busy of mine 1.0")
        cluster.client.run(put_on_path, tmp_path)
        stack.callback(cluster.client.run, take_off_path, tmp_path)
        on_workers = fleetward("replay", EXAMPLE_RUN, "--json", "--scheduler", address)
        alone = fleetward("replay", EXAMPLE_RUN, "--json")
    assert (on_workers.stdout, on_workers.stderr) == (alone.stdout, alone.stderr)
    assert '"busy"' in alone.stdout
    assert "'wrong' of mine 1.0 failed" in alone.stderr


def refused(at, cause, work=lambda _: None):
    with pytest.raises(FleetwardError, match=cause), open_cluster(at) as opened:
        work(opened)


@pytest.mark.parametrize(
    ("at", "cause"), [("", "takes an address"), ("pigeon://127.0.0.1:1", "cannot reach")]
)
def test_an_address_that_cannot_be_used_is_named(at, cause):
    refused(at, cause)


@pytest.mark.integration
def test_a_cluster_with_another_version_is_refused(address, monkeypatch):
    monkeypatch.setattr(dask_client, "__version__", "99")
    refused(address, "has fleetward .*; install 99 there")


@pytest.mark.integration
def test_a_scheduler_with_no_workers_is_refused_and_its_loss_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(dask_client, "_FIRST_WORKER_S", 0.1)
    with dask_scheduler(tmp_path) as (empty, process):
        refused(empty, "has no workers")

        def killed(opened):
            waiting = opened.submit(len, "no worker will take this")
            process.kill()
            waiting.result()

        monkeypatch.setattr(dask_client, "_check_members", lambda *_: None)
        refused(empty, "lost the scheduler", killed)


@pytest.mark.integration
def test_no_scheduler_at_the_address_is_one_line():
    nowhere = f"127.0.0.1:{free_ports(1)[0]}"
    with dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
        assert "cannot reach" in refusal("evaluate", EXAMPLE_RUN, "--scheduler", nowhere)
