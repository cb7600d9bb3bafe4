"""docs/reference.md is what the code generates."""

import typer

from fleetward.cli import app
from scripts import reference


def test_the_reference_is_up_to_date():
    assert reference.PAGE.read_text("utf-8") == reference.render(), "run `make reference`"


def test_every_command_has_a_heading():
    page = reference.render()
    commands = typer.main.get_command(app).commands
    assert [name for name in commands if f"\n### fleetward {name}" not in page] == []
