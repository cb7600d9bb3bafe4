"""The commands that train models and choose between them: `train` and `models`."""

import time
from typing import Annotated

import typer

from fleetward.cli import output
from fleetward.cli.offline import (
    Labels,
    Scheduler,
    Seed,
    Sources,
    load_offline_inputs,
    open_cluster,
)
from fleetward.cli.options import Commands, Config, Json
from fleetward.store_access import open_queries
from fleetward_core.formatting import cells
from fleetward_core.formatting.phrases import holdout_summary, seen_warning
from fleetward_core.home import Home
from fleetward_core.views import parse

models = typer.Typer(no_args_is_help=True, help="List the models, or switch between them.")


def train(
    paths: Sources = None,
    labels: Labels = None,
    seed: Seed = 0,
    scheduler: Scheduler = None,
    config: Config = None,
) -> None:
    """Fit a model on history, and use it if it is no worse than the one in use."""
    from fleetward_core.views.models import Comparison
    from fleetward_models.evaluation.labels import labels_of_reviews
    from fleetward_models.forests.inputs import CLASSIFIER
    from fleetward_models.forests.registry import ModelRegistry
    from fleetward_models.training import train as training

    with open_cluster(scheduler) as cluster:
        inputs = load_offline_inputs(paths, config, labels, cluster=cluster)
        with open_queries(config) as queries:
            marks = [*labels_of_reviews(queries.incidents()), *inputs.labels]
        trained = training.train(
            inputs.history, marks, inputs.settings, inputs.model, seed, time.time()
        )
    home = Home.locate()
    home.create()
    registry = ModelRegistry.of(home)
    model = registry.add(trained.model)
    supervised = any(scorer.name == CLASSIFIER for scorer in model.scorers)
    print(
        f"Fitted {model.name}{', with a classifier,' if supervised else ''} on "
        f"{model.summary['runs']} healthy runs; "
        f"{model.summary['runs_left_out']} bad ones were left out."
    )
    for name, result in ((model.name, trained.new), (inputs.model.name, trained.old)):
        print(f"  On held-out runs, {name} {holdout_summary(result.counts())}.")
    if trained.old.seen:
        print(
            f"  {seen_warning(Comparison(name=inputs.model.name, held_out=trained.old.counts()))}."
        )
    if not trained.new.real.bad:
        print("  No real bad run was held out, so this does not show that it catches real faults.")
    if trained.new.is_no_worse_than(trained.old):
        registry.use(model.name)
        print(f"It is now in use. To go back: fleetward models use {inputs.model.name}")
    else:
        print(f"It is worse, so {inputs.model.name} stays in use.")
    output.fail_on(inputs.history.problems)


@models.command("list")
def list_(as_json: Json = False) -> None:
    """Show every model, and which is in use."""
    from fleetward.api.views.models import model_rows
    from fleetward_core.views.models import ModelRow
    from fleetward_models.forests.registry import ModelRegistry

    rows = model_rows(ModelRegistry.of(Home.locate()))
    if as_json:
        output.print_json(rows)
    else:
        output.print_table([cells.of_model(row) for row in parse(list[ModelRow], rows)])


@models.command()
def use(name: Annotated[str, typer.Argument(help="As `models list` shows it.")]) -> None:
    """Switch to a model. A running daemon follows at its next tick."""
    from fleetward_models.forests.registry import ModelRegistry

    home = Home.locate()
    home.create()
    ModelRegistry.of(home).use(name)
    print(f"{name} is now in use.")


COMMANDS: Commands = {"train": train}
