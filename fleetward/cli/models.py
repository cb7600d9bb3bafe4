"""The commands that train models and choose between them."""

import time
from typing import Annotated

import typer

from fleetward.cli import output
from fleetward.cli.offline import Labels, Seed, Sources, open_study
from fleetward.cli.options import Commands, Config, Json
from fleetward.cli.read import open_reports
from fleetward_core.client import Row
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_core.text import local_time

models = typer.Typer(no_args_is_help=True, help="List the models, or switch between them.")


def train(
    paths: Sources = None, labels: Labels = None, seed: Seed = 0, config: Config = None
) -> None:
    """Fit a model on history, and use it if it is no worse than the one in use."""
    from fleetward.study import training
    from fleetward_models.learning.inputs import CLASSIFIER
    from fleetward_models.learning.shelf import Shelf
    from fleetward_models.scoring.labels import labels_of_reviews

    study, home = open_study(paths, config, labels), Home.locate()
    with open_reports(config) as reports:
        marks = [*labels_of_reviews(reports.incidents()), *study.labels]
    trained = training.train(study.history, marks, study.settings, study.model, seed, time.time())
    home.create()
    shelf = Shelf.of(home)
    model = shelf.add(trained.model)
    supervised = any(scorer.name == CLASSIFIER for scorer in model.scorers)
    print(
        f"Fitted {model.name}{', with a classifier,' if supervised else ''} on "
        f"{model.summary['runs']} healthy runs; "
        f"{model.summary['runs_left_out']} bad ones were left out."
    )
    for name, result in ((model.name, trained.new), (study.model.name, trained.old)):
        print(f"  On held-out runs, {name} {_verdict(vars(result))}.")
    if trained.new.is_no_worse_than(trained.old):
        shelf.use(model.name)
        print(f"It is now in use. To go back: fleetward models use {study.model.name}")
    else:
        print(f"It is worse, so {study.model.name} stays in use.")
    output.fail_on(study.history.problems)


def _verdict(result: Row) -> str:
    return "catches {caught} of {bad} bad and flags {flagged} of {healthy} healthy".format(**result)


@models.command("list")
def list_(as_json: Json = False) -> None:
    """Show every model, and which is in use."""
    from fleetward_models.learning.shelf import Shelf

    shelf, rows = Shelf.of(Home.locate()), []
    for name in shelf.names():
        row: Row = {"name": name, "in_use": name == shelf.in_use(), "problem": None}
        try:
            model = shelf.load(name)
            row |= model.summary | {"features": {s.name: s.inputs for s in model.scorers}}
        except FleetwardError as error:
            row["problem"] = str(error)
        rows.append(row)
    if as_json:
        output.print_json(rows)
        return
    output.print_table(
        [
            {
                "Model": row["name"],
                "In use": "yes" if row["in_use"] else "",
                "Trained": local_time(row["trained_at"]) if "trained_at" in row else "-",
                "Runs": str(row.get("runs", "-")),
                "On held-out runs": _verdict(row["held_out"])
                if "held_out" in row
                else row["problem"] or "-",
            }
            for row in rows
        ]
    )


@models.command()
def use(name: Annotated[str, typer.Argument(help="As `models list` shows it.")]) -> None:
    """Switch to a model. A running daemon follows at its next tick."""
    from fleetward_models.learning.shelf import Shelf

    home = Home.locate()
    home.create()
    Shelf.of(home).use(name)
    print(f"{name} is now in use.")


COMMANDS: Commands = {"train": train}
