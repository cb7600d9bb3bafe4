"""The commands that analyse past runs: `replay`, `evaluate`, `tune` and `labels`.

They read the files that are named, or else the store.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fleetward.cli import output, scores
from fleetward.cli.options import Commands, Config, Json, Paths
from fleetward.store_access import open_queries
from fleetward_core.client import Row
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_core.text import counted

if TYPE_CHECKING:
    from fleetward_core.settings import Settings
    from fleetward_models.evaluation.labels import Label
    from fleetward_models.forests.model import Model
    from fleetward_models.replay.cluster import Cluster
    from fleetward_models.replay.history import History

Sources = Annotated[
    list[Path] | None,
    typer.Argument(metavar="[PATH...]", help="Past runs. [default: the store]", show_default=False),
]
_LABELS = typer.Option(metavar="CSV", help="Which runs were good or bad. May be repeated.")
Labels = Annotated[list[Path] | None, _LABELS]
ModelName = Annotated[
    str | None, typer.Option("--model", metavar="NAME|FILE", help="[default: the one in use]")
]
Changes = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting.")
]
Seed = Annotated[int, typer.Option(min=0, max=2**31, help="For splits, forests and faults.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
]


@dataclass(frozen=True)
class OfflineInputs:
    """The runs, labels, settings and model that a command on past runs works with."""

    history: "History"
    labels: "list[Label]"
    settings: "Settings"
    model: "Model"


@contextmanager
def open_cluster(address: str | None) -> "Iterator[Cluster | None]":
    """Yields None without an address. Afterwards, warns of each custom detector that failed."""
    if address is None:
        yield None
        warn_of_plugins()
        return
    from fleetward_models.replay.dask_client import connected, plugin_problems

    with connected(address) as client:
        from fleetward_models.replay.cluster import Cluster  # only now is Dask known to be there

        began = time.monotonic()
        yield Cluster(client)
        warn_of_plugins(plugin_problems(client, time.monotonic() - began))


def warn_of_plugins(on_workers: Iterable[str] = ()) -> None:
    from fleetward_models.detectors import installed_plugins

    for problem in dict.fromkeys([*installed_plugins().problems(), *on_workers]):
        output.warn(problem)


def load_offline_inputs(
    paths: list[Path] | None,
    config: Path | None,
    labels_files: list[Path] | None = None,
    model: str | None = None,
    changes: list[str] | None = None,
    cluster: "Cluster | None" = None,
) -> OfflineInputs:
    from fleetward.config import load_settings
    from fleetward.integrations import LOG_FORMATS
    from fleetward_models.evaluation.labels import read_labels
    from fleetward_models.forests.registry import ActiveModel, ModelRegistry
    from fleetward_models.replay.buckets import fetched
    from fleetward_models.replay.history import load_history, stored_history

    home = Home.locate()
    settings, registry = load_settings(home, config, changes or ()), ModelRegistry.of(home)
    labels = read_labels(*labels_files or ())
    chosen = registry.load(model) if model else ActiveModel(registry)()
    if paths:
        with fetched(paths, settings.store.s3) as files:
            history = load_history(files, LOG_FORMATS)
    else:
        with open_queries(config) as queries:
            history = stored_history(queries.query)
    missing = sorted({label.instance for label in labels} - history.horizons.keys())
    if labels_files and all(label.instance in missing for label in labels):
        names = " or ".join(map(str, labels_files))
        raise FleetwardError(f"no instance in {names} is in these runs")
    if missing:
        output.warn(f"{counted(len(missing), 'labelled instance')} not found, such as {missing[0]}")
    return OfflineInputs(replace(history, cluster=cluster), labels, settings, chosen)


def replay(
    paths: Paths,
    model: ModelName = None,
    changes: Changes = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Show what would have been detected in past runs. Stores nothing."""
    from fleetward.api.incident_rows import incident_row
    from fleetward_models.replay import incidents as past

    with open_cluster(scheduler) as cluster:
        inputs = load_offline_inputs(paths, config, None, model, changes)
        run = cluster.replay if cluster else past.replay
        incidents = run(inputs.history, inputs.settings, inputs.model)
    output.print_incidents([asdict(incident_row(each)) for each in incidents], as_json)
    if not as_json:
        flagged = len({incident.instance for incident in incidents})
        print(
            f"\n{counted(len(incidents), 'incident')} in {flagged} "
            f"of {counted(len(inputs.history.horizons), 'instance')}."
        )
    output.fail_on(inputs.history.problems)


def evaluate(
    paths: Sources = None,
    labels: Labels = None,
    model: ModelName = None,
    changes: Changes = None,
    inject: Annotated[bool, typer.Option("--inject", help="Also splice faults in.")] = False,
    vary: Annotated[bool, typer.Option("--vary", help="Also move each limit by 10%.")] = False,
    hold_out_sources: Annotated[
        bool,
        typer.Option("--hold-out-sources", help="Score each source by forests fitted on the rest."),
    ] = False,
    never_fit: Annotated[
        list[str] | None,
        typer.Option(metavar="SOURCE", help="Fit no forest on this source. May be repeated."),
    ] = None,
    seed: Seed = 0,
    scheduler: Scheduler = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Score the detectors against labels. With none, show how often they raise an alarm."""
    if model and hold_out_sources:
        raise FleetwardError("--hold-out-sources fits its own forests, so it takes no --model")
    with open_cluster(scheduler) as cluster:
        inputs = load_offline_inputs(paths, config, labels, model, changes, cluster)
        report = _evaluation(inputs, inject, vary, hold_out_sources, never_fit or [], seed)
    if as_json:
        output.print_json(report)
    else:
        scores.print_evaluation(report)
    output.fail_on(inputs.history.problems)


def _evaluation(
    inputs: OfflineInputs,
    inject: bool,
    vary: bool,
    by_source: bool,
    never_fit: list[str],
    seed: int,
) -> Row:
    from fleetward_models.evaluation import scoring
    from fleetward_models.evaluation.cross_validation import CrossValidation
    from fleetward_models.training import tune as tuning

    if not inputs.history.horizons:
        output.fail_on(inputs.history.problems)
        raise FleetwardError("there are no runs to evaluate; name some files, or import them")
    runs = (inputs.history, inputs.labels, inputs.settings)
    validation = (
        CrossValidation.by_source(*runs, seed, never_fit)
        if by_source
        else CrossValidation.fair(*runs, inputs.model, seed, never_fit)
    )
    arguments = (
        inputs.history,
        scoring.AlarmScorer(inputs.history, inputs.labels),
        validation,
        inputs.settings,
    )
    return {
        "model": inputs.model.name,
        "forest_left_out": not validation.has_forest,
        "refitted_folds": sum(
            model is not inputs.model and bool(model.scorers) for model, _ in validation.models
        ),
        "sources_held_out": by_source,
        "never_fit": never_fit,
        "labelled": bool(inputs.labels),
        "untimed": len({x.instance for x in arguments[1].labels if not x.has_real_times}),
        **asdict(scoring.evaluate(*arguments)),
        "varied": [asdict(score) for score in (tuning.sensitivity(*arguments) if vary else ())],
        "injected": [
            asdict(score)
            for score in (scoring.evaluate_injected(*arguments, seed) if inject else ())
        ],
    }


def tune(
    labels: Annotated[list[Path], _LABELS],
    paths: Sources = None,
    seed: Seed = 0,
    config: Config = None,
) -> None:
    """Sweep the thresholds on part of the runs, test them on the rest, and print the settings."""
    from fleetward_core.settings import DetectSettings
    from fleetward_models.training import tune as tuning

    inputs = load_offline_inputs(paths, config, labels)
    tuned = tuning.tune(inputs.history, inputs.labels, inputs.settings, inputs.model, seed)
    warn_of_plugins()
    for score in (tuned.before, tuned.after) if tuned.changes else (tuned.before,):
        print(
            f"# Held-out runs {score.detector}: {score.caught} of {score.bad} bad caught, "
            f"{score.flagged} of {score.healthy} healthy flagged."
        )
    if tuned.changes:
        print(
            f"# Held-out groups: {tuned.groups_better} did better and {tuned.groups_worse} worse "
            f"(sign test, p = {tuned.p_value:.2g})."
        )
    if not tuned.holds_up:
        gain = "No gain beyond chance" if tuned.changes else "No change did better"
        is_default = inputs.settings.detect == DetectSettings()
        print(f"# {gain}: keep the defaults{'' if is_default else ' and your present settings'}.")
    print("[detect]")
    for name, value in tuned.changes.items():
        print(f"{'' if tuned.holds_up else '# '}{name} = {value:g}")
    output.fail_on(inputs.history.problems)


def labels(config: Config = None) -> None:
    """Print the reviewed incidents as a labels CSV."""
    from fleetward_models.evaluation.labels import labels_as_csv, labels_of_reviews

    with open_queries(config) as queries:
        print(labels_as_csv(labels_of_reviews(queries.incidents())), end="")


COMMANDS: Commands = {"replay": replay, "evaluate": evaluate, "tune": tune, "labels": labels}
