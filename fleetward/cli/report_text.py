"""Prints the summary of `fleetward report` as plain text or Markdown."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from fleetward.cli import output
from fleetward_core.formatting import cells, costs
from fleetward_core.formatting.phrases import cost_notes, name_of, next_commands, subject_of
from fleetward_core.formatting.state_symbols import STATE_MARKS
from fleetward_core.text import counted, duration, inert, local_time
from fleetward_core.views.costs import CostsView
from fleetward_core.views.report import ReportView

_INCIDENTS_SHOWN = 20
_RANKS_SHOWN = 10
_DAYS_SHOWN = 31
_SPARE = ("Started", "Project", "Tokens")  # columns that a narrow terminal can do without


@dataclass(frozen=True)
class _Heading:
    text: str


_Part = _Heading | str | list[cells.Cells]  # agents' text goes only in the cells


def print_report(summary: ReportView, markdown: bool) -> None:
    for part in _parts(summary):
        (_print_markdown if markdown else _print_text)(part)


def print_waste(view: CostsView) -> None:
    """Prints the answer with which an import ends. It covers all the runs on record."""
    for part in _waste(view):
        _print_text(part)
    if view.spending.cost_usd is not None and view.spending.is_estimated:
        print("Costs are estimated from list prices, which is not what a subscription pays.")
    explain = f"`fleetward explain {view.wasteful[0].worst_incident}`, " if view.wasteful else ""
    print(f"Next: {explain}`fleetward report --since all` or `fleetward dashboard`.")


def _waste(view: CostsView) -> Iterator[_Part]:
    yield _Heading("What was wasted")
    yield costs.waste_summary(view)
    yield [costs.of_wasteful_run(row) for row in view.wasteful[:_RANKS_SHOWN]]
    if view.runs_wrong > _RANKS_SHOWN:
        yield f"These are the worst {_RANKS_SHOWN}; the dashboard's Costs page lists more."
    if view.runs_wrong:
        yield costs.WASTE_MEANING
    yield from costs.caveats(view)


def _cost_shares(view: CostsView) -> Iterator[_Part]:
    for heading, shares, shown, which in (
        ("Day", view.by_day, view.by_day[-_DAYS_SHOWN:], "last"),
        ("Project", view.by_project, view.by_project[:_RANKS_SHOWN], "dearest"),
        ("Model", view.by_model, view.by_model[:_RANKS_SHOWN], "dearest"),
    ):
        if shares:
            yield _Heading(f"Cost by {heading.lower()}")
            yield [costs.of_share(heading, share) for share in shown]
        if len(shown) < len(shares):
            yield f"These are the {which} {len(shown)} of {len(shares):,}; --json has all."


def _parts(summary: ReportView) -> Iterator[_Part]:
    yield f"The fleet from {local_time(summary.since)} to {local_time(summary.until)}."
    yield from _gaps(summary)
    is_complete = summary.is_watching and not summary.gaps
    yield _Heading("Needs you")
    yield [
        {
            "ID": str(row.id),
            "Since": local_time(row.onset_at),
            "Instance": subject_of(row),
            "Kind": row.kind,
            "Evidence": row.evidence,
            "Next": next_commands(row),
        }
        for row in summary.needs_you
    ] or ("Nothing." if is_complete else "Nothing that fleetward saw, but it has gaps.")
    yield from _what_happened(summary)
    if summary.costs and summary.costs.runs:
        yield from _waste(summary.costs)
    yield _Heading("What it cost")
    cost = summary.spending.cost_usd
    yield (
        ", ".join(
            ["No known cost" if cost is None else f"${cost:,.2f}", *cost_notes(summary.spending)]
        )
        + "."
    )
    yield [
        {"Instance": name_of(row) if row.role else row.instance, "Cost": f"${row.cost_usd:,.2f}"}
        for row in summary.costliest
    ]
    if summary.costs:
        yield from _cost_shares(summary.costs)
    yield _Heading("How well it went")
    yield [cells.of_kpi(row) for row in summary.kpis]


def _gaps(summary: ReportView) -> Iterator[_Part]:
    if problems := summary.problems:
        yield _Heading("Failing now")
        yield [{"Problem": problem} for problem in problems]
    elif not summary.is_watching:
        yield "The daemon is not running, so nothing is being watched now."
    if gaps := summary.gaps:
        yield _Heading("Gaps")
        yield "In these times fleetward could not see or do everything, and may have missed things."
        yield [
            {
                "Start": local_time(gap.started_at),
                "Length": duration(gap.length_s) + ("" if gap.ended_at else " so far"),
                "Cause": gap.cause,
            }
            for gap in gaps
        ]


def _what_happened(summary: ReportView) -> Iterator[_Part]:
    states, outcomes = summary.states, Counter[str]()
    for row in summary.incident_counts:
        outcomes[row.outcome] += row.count
    yield _Heading("What happened")
    tallies = (
        ("instance", {state: states[state] for state in STATE_MARKS if state in states}),
        ("incident", dict(outcomes.most_common())),
    )
    for noun, counts in tallies:
        listed = ", ".join(f"{count:,} {word}" for word, count in counts.items())
        yield f"{counted(sum(counts.values()), noun)}{': ' * bool(listed)}{listed}."
    yield [cells.of_incident(row) for row in summary.incidents[:_INCIDENTS_SHOWN]]
    if outcomes.total() > _INCIDENTS_SHOWN:
        yield f"These are the first {_INCIDENTS_SHOWN}; `fleetward incidents` lists all."


def _print_text(part: _Part) -> None:
    if isinstance(part, _Heading):
        print(f"\n{part.text}\n{'-' * len(part.text)}")
    elif isinstance(part, str):
        print(part)
    elif part:
        output.print_table(part, spare=[each for each in _SPARE if each in part[0]])


def _print_markdown(part: _Part) -> None:
    if isinstance(part, _Heading):
        print(f"## {part.text}\n")
    elif isinstance(part, str):
        print(f"{part}\n")
    elif part:
        rows = [list(part[0]), ["---"] * len(part[0]), *(map(_cell, row.values()) for row in part)]
        print("".join(f"| {' | '.join(row)} |\n" for row in rows))


def _cell(text: str) -> str:
    """Wraps all but plain words in a code span, as escapes would not stop a link or a mention."""
    if re.fullmatch(r"([A-Za-z0-9 ,()%$-]|(?<=\d)[.:](?=\d)|(?<=[a-z])_(?=[a-z]))*", text):
        return text
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    # A `|` ends the cell even in code, and renderers differ on how one is escaped.
    return f"{fence} {inert(text).replace('|', '¦')} {fence}"
