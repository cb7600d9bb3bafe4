"""The `report` command, which sums up a period: what needs you, incidents, cost and KPIs."""

import math
import re
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Annotated

import typer

from fleetward.cli import output
from fleetward.cli.options import Commands, Config, Json, Project
from fleetward.store_access import read_view
from fleetward_core.errors import FleetwardError

_UNITS_S = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
_AMOUNT = re.compile(r"(\d{1,9}(?:\.\d+)?) *([smhdw])")


def report(
    since: Annotated[
        str, typer.Option(metavar="WHEN", help="As in 90m, 12h or 2d; an ISO date or time; or all.")
    ] = "12h",
    project: Project = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown.")] = False,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Sum up what needs you, what happened and what it cost."""
    if markdown and as_json:
        raise FleetwardError("--markdown and --json contradict each other; give one")
    from fleetward.cli.report_text import print_report
    from fleetward_core.views.report import ReportView

    summary = read_view(ReportView, config, last_s=_seconds_since(since), project=project)
    if as_json:
        output.print_json(asdict(summary))
    else:
        print_report(summary, markdown)


def _seconds_since(when: str) -> float:
    words = when.strip().lower()
    if words == "all":
        return math.inf
    if words and not _AMOUNT.sub("", words).strip():
        seconds = sum(float(number) * _UNITS_S[unit] for number, unit in _AMOUNT.findall(words))
    else:
        try:
            seconds = (
                datetime.now(UTC) - datetime.fromisoformat(when).astimezone()
            ).total_seconds()
        except (ValueError, OverflowError):
            raise FleetwardError(
                f"--since takes a length such as 90m, 12h or 2d, or a time such as "
                f"2026-01-31T18:00, not {when!r}"
            ) from None
    if seconds <= 0:
        raise FleetwardError(f"--since must be in the past, and {when!r} is not")
    return seconds


COMMANDS: Commands = {"report": report}
