"""The morning's summary: what needs you, what happened, what it cost, and how far to trust it."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from fleetward.cli import output
from fleetward.cli.options import Commands, Config, Json
from fleetward.cli.read import open_reports
from fleetward_core.client import DaemonClient, Row
from fleetward_core.errors import FleetwardError
from fleetward_core.formatting import cells
from fleetward_core.formatting.state_symbols import STATE_MARKS
from fleetward_core.formatting.stories import spent, way_out
from fleetward_core.home import Home
from fleetward_core.text import counted, duration, inert, local_time

_UNITS_S = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
_AMOUNT = re.compile(r"(\d{1,9}(?:\.\d+)?) *([smhdw])")
_INCIDENTS_SHOWN = 20


@dataclass(frozen=True)
class _Heading:
    text: str


_Part = _Heading | str | list[cells.Cells]  # a string holds no text of an agent's


def report(
    since: Annotated[
        str, typer.Option(metavar="WHEN", help="As in 90m, 12h or 2d, or an ISO date or time.")
    ] = "12h",
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown.")] = False,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Sum up what needs you, what happened and what it cost."""
    if markdown and as_json:
        raise FleetwardError("--markdown and --json contradict each other; give one")
    summary = read_view("report", config, last_s=_seconds_since(since))
    if as_json:
        output.print_json(summary)
        return
    for part in _parts(summary):
        (_print_markdown if markdown else _print_text)(part)


def read_view(name: str, config: Path | None, **choices: object) -> Row:
    with open_reports(config) as queries:
        if isinstance(queries, DaemonClient):
            return queries.view(name, **choices)
        from fleetward.api.routes.views import make_view
        from fleetward.api.views.source import ViewContext
        from fleetward_models.forests.registry import ActiveModel, ModelRegistry

        home = Home.locate()
        source = ViewContext(home, queries, lambda: ActiveModel(ModelRegistry.of(home))())
        return make_view(source, name, {key: str(value) for key, value in choices.items()})


def _seconds_since(when: str) -> float:
    words = when.strip().lower()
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


def _parts(summary: Row) -> Iterator[_Part]:
    yield f"The fleet from {local_time(summary['since'])} to {local_time(summary['until'])}."
    yield from _gaps(summary)
    is_complete = summary["is_watching"] and not summary.get("gaps")
    yield _Heading("Needs you")
    yield [
        {
            "ID": str(row["id"]),
            "Since": local_time(row["onset_at"]),
            "Instance": row["instance"],
            "Kind": row["kind"],
            "Evidence": row["evidence"],
            "Next": way_out(row),
        }
        for row in summary["needs_you"]
    ] or ("Nothing." if is_complete else "Nothing that fleetward saw, but it has gaps.")
    yield from _what_happened(summary)
    yield _Heading("What it cost")
    cost = summary["spending"]["cost_usd"]
    yield (
        ", ".join(
            ["No known cost" if cost is None else f"${cost:,.2f}", *spent(summary["spending"])]
        )
        + "."
    )
    yield [
        {"Instance": row["instance"], "Cost": f"${row['cost_usd']:,.2f}"}
        for row in summary["costliest"]
    ]
    yield _Heading("How well it went")
    yield [cells.of_kpi(row) for row in summary["kpis"]]


def _gaps(summary: Row) -> Iterator[_Part]:
    """A daemon of an earlier release, still running after an upgrade, sends neither key."""
    if problems := summary.get("problems"):
        yield _Heading("Failing now")
        yield [{"Problem": problem} for problem in problems]
    elif not summary["is_watching"]:
        yield "The daemon is not running, so nothing is being watched now."
    if gaps := summary.get("gaps"):
        yield _Heading("Gaps")
        yield "In these times fleetward could not see or do everything, and may have missed things."
        yield [
            {
                "Start": local_time(gap["started_at"]),
                "Length": duration(gap["length_s"]) + ("" if gap["ended_at"] else " so far"),
                "Cause": gap["cause"],
            }
            for gap in gaps
        ]


def _what_happened(summary: Row) -> Iterator[_Part]:
    states, outcomes = summary["states"], Counter[str]()
    for row in summary["incident_counts"]:
        outcomes[row["outcome"]] += row["count"]
    yield _Heading("What happened")
    tallies = (
        ("instance", {state: states[state] for state in STATE_MARKS if state in states}),
        ("incident", dict(outcomes.most_common())),
    )
    for noun, counts in tallies:
        listed = ", ".join(f"{count:,} {word}" for word, count in counts.items())
        yield f"{counted(sum(counts.values()), noun)}{': ' * bool(listed)}{listed}."
    yield [cells.of_incident(row) for row in summary["incidents"][:_INCIDENTS_SHOWN]]
    if outcomes.total() > _INCIDENTS_SHOWN:
        yield f"These are the first {_INCIDENTS_SHOWN}; `fleetward incidents` lists all."


def _print_text(part: _Part) -> None:
    if isinstance(part, _Heading):
        print(f"\n{part.text}\n{'-' * len(part.text)}")
    elif isinstance(part, str):
        print(part)
    elif part:
        output.print_table(part)


def _print_markdown(part: _Part) -> None:
    if isinstance(part, _Heading):
        print(f"## {part.text}\n")
    elif isinstance(part, str):
        print(f"{part}\n")
    elif part:
        rows = [list(part[0]), ["---"] * len(part[0]), *(map(_cell, row.values()) for row in part)]
        print("".join(f"| {' | '.join(row)} |\n" for row in rows))


def _cell(text: str) -> str:
    """As code unless it is plain words, since escapes would not stop a bare link or a mention."""
    if re.fullmatch(r"([A-Za-z0-9 ,()%$-]|(?<=\d)[.:](?=\d)|(?<=[a-z])_(?=[a-z]))*", text):
        return text
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    # A bar ends the cell even in code, and renderers differ on how one is escaped.
    return f"{fence} {inert(text).replace('|', '¦')} {fence}"


COMMANDS: Commands = {"report": report}
