"""Builds a page of an instance's conversation, with repeats folded and sub-agents nested."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass

from fleetward.api.views.context import Scope, ViewContext
from fleetward_core.client import Row
from fleetward_core.events import EventKind, Phase, digest
from fleetward_core.formatting.phrases import run_name
from fleetward_core.incidents import Incident
from fleetward_core.views.conversation import (
    OPEN_CALL,
    RUN,
    SKIPPED_CALL,
    UNFINISHED_CALL,
    ConversationView,
    Entry,
    Step,
)
from fleetward_core.vocabulary import IncidentKind, Outcome, Verdict
from fleetward_store.conversation import Conversation
from fleetward_store.journal import Journal

_ENTRIES = 30  # on one page
_MOST_STEPS = 3000  # that are folded into those
_LONGEST_CYCLE = 6
_FEWEST_VARIED_ROUNDS = 6  # a few calls that differ in a number are ordinary work
_LEAD_IN = 2  # steps that are shown before an incident's onset
_SLACK_S = 0.01  # for the rounding of stored times


@dataclass(frozen=True)
class _Fold:
    """Consecutive steps of one run, which are one cycle of `period` steps over and over."""

    rows: list[Row]
    period: int = 1


def conversation(context: ViewContext, scope: Scope) -> ConversationView:
    """Without `start` or `end`, it shows the incident's onset, or else the latest steps."""
    database, name = context.queries.database, scope.subject
    incidents = Journal(database).incidents("WHERE instance = $name", name=name)
    focus = next((each for each in incidents if each.id == scope.incident), None)
    stored = Conversation(database, name, focus.run if focus else None)
    total, start = len(stored.times), scope.start
    if focus and start is None and scope.end is None:
        start = max(bisect_left(stored.times, focus.onset_at - _SLACK_S) - _LEAD_IN, 0)
    rows = _page(stored, start, total if scope.end is None else min(scope.end, total))
    marked = [focus] if focus else list(filter(_is_fault, incidents))
    open_runs = {each.run for each in context.open_runs(name)}
    return ConversationView(
        entries=list(_nested(_by_run(rows), marked, open_runs)),
        start=rows[0]["position"] if rows else 0,
        end=rows[-1]["position"] + 1 if rows else 0,
        total=total,
        stores_content=context.queries.settings.store.content != "hashes",
    )


def _page(stored: Conversation, start: int | None, end: int) -> list[Row]:
    if start is not None and start < len(stored.times):
        rows = stored.steps(start, start + _MOST_STEPS)
        following = _fold_starts(rows)[_ENTRIES:]
        return [row for row in rows if not following or row["position"] < following[0]]
    rows = stored.steps(max(end - _MOST_STEPS, 0), end)
    starts = _fold_starts(rows)[-_ENTRIES:]
    return [row for row in rows if row["position"] >= starts[0]]


def _fold_starts(rows: list[Row]) -> list[int]:
    return sorted(
        fold.rows[0]["position"] for own in _by_run(rows).values() for fold in _folded(own)
    )


def _by_run(rows: list[Row]) -> dict[str | None, list[Row]]:
    """A step with no run, such as a remedy, belongs to the top-level run that was at work."""
    runs: dict[str | None, list[Row]] = {}
    main = next((row["run"] for row in rows if row["run"] and not row["parent_run"]), None)
    for row in rows:
        if row["run"] and not row["parent_run"]:
            main = row["run"]
        runs.setdefault(row["run"] or main, []).append(row)
    return runs


def _folded(rows: list[Row]) -> Iterator[_Fold]:
    keys, at = list(map(_likeness, rows)), 0

    def length(period: int) -> int:
        """How many steps from here on are two or more whole rounds of one cycle."""
        end = at + period
        while end < len(keys) and keys[end] == keys[end - period]:
            end += 1
        rounds = (end - at) // period
        if rounds < _FEWEST_VARIED_ROUNDS and _is_varied(rows[at:end], period):
            return 0
        return rounds * period if rounds > 1 else 0

    while at < len(rows):
        period = max(range(1, _LONGEST_CYCLE + 1), key=length)  # the shortest of the best
        fold = (
            _Fold(rows[at : at + length(period)], period) if length(period) else _Fold([rows[at]])
        )
        yield fold
        at += len(fold.rows)


def _is_varied(rows: list[Row], period: int) -> bool:
    return any(
        a["call_exact"] != b["call_exact"] for a, b in zip(rows, rows[period:], strict=False)
    )


def _likeness(row: Row) -> object:
    """Equal for repeats, apart from counters. A call with unknown content is no repeat."""
    content = [row["call_shape"], row["result_shape"], row["status_code"]]
    if row["kind"] != EventKind.TOOL_CALL:
        content += [row["input_text"], row["output_text"], row["detail"]]
    elif row["call_exact"] is None:
        return row["seq"]
    return row["kind"], row["name"], row["ok"], content


def _nested(
    runs: dict[str | None, list[Row]], incidents: list[Incident], open_runs: set[str | None]
) -> Iterator[Entry]:
    """A sub-agent's steps stay together, at the place where the page first has one of them."""
    unplaced = dict(runs)

    def place(run: str | None, depth: int) -> Iterator[Entry]:
        if (rows := unplaced.pop(run, None)) is None:  # a sender may make parents form a cycle
            return
        first = rows[0]
        if first["parent_run"] or has_several:
            label = first["subagent"] or run_name(run or "", first["parent_run"])
            heading = Step(kind=RUN, name=label)
            yield Entry(steps=[heading], at=first["at"], until=rows[-1]["at"], depth=depth)
        children = [each for each, own in unplaced.items() if run and own[0]["parent_run"] == run]
        for fold in _folded(rows):
            while children and runs[children[0]][0]["position"] < fold.rows[0]["position"]:
                yield from place(children.pop(0), depth + 1)
            yield _entry(fold, depth, incidents, run in open_runs)
        for child in children:
            yield from place(child, depth + 1)

    has_several = sum(not own[0]["parent_run"] for own in runs.values()) > 1
    parents = {run: own[0]["parent_run"] for run, own in runs.items()}
    for run in sorted(runs, key=lambda run: bool(parents[run]) and parents[run] in runs):
        yield from place(run, int(bool(parents[run])))


def _entry(fold: _Fold, depth: int, incidents: list[Incident], is_open: bool) -> Entry:
    first, last = fold.rows[0], fold.rows[-1]
    return Entry(
        steps=[_step(row, is_open) for row in fold.rows[-fold.period :]],
        rounds=len(fold.rows) // fold.period,
        is_varied=_is_varied(fold.rows, fold.period),
        at=first["at"],
        until=last["at"],
        depth=depth,
        incidents=[each.id for each in incidents if any(_lies_in(each, row) for row in fold.rows)],
    )


def _step(row: Row, is_open: bool) -> Step:
    kind, name = row["kind"], row["name"]
    detail = None if (row["detail"] or "").startswith("hash:") else row["detail"]
    if kind == EventKind.TOOL_STARTED:
        kind = OPEN_CALL if is_open and not row["is_turn_over"] else UNFINISHED_CALL
    elif kind == EventKind.TOOL_CALL and row["ok"] is None and _is_bare(row):
        kind = SKIPPED_CALL
    elif kind == EventKind.MODEL_CALL and row["status_code"]:
        detail = detail or f"HTTP {row['status_code']}"
    is_call = row["kind"] == EventKind.TOOL_CALL
    prints = (row["call_exact"], row["result_shape"])
    return Step(
        kind=kind,
        name=name,
        # Events that an earlier release stored have only the shorter fields.
        input=row["input_text"] or row["command_line"] or row["file"] or detail,
        output=row["output_text"],
        has_failed=row["ok"] is False or (is_call and row["failure"] is not None),
        error_line=row["error_line"] if is_call else None,
        took_s=row["took_s"] if is_call else None,
        fingerprint=f"{digest(*prints) & 0xFFFFFF:06x}" if is_call and prints[0] else None,
    )


def _is_bare(row: Row) -> bool:
    """Whether it has no fingerprint and did not lead back to the model, like a declined call."""
    return row["call_exact"] is None and row["result_shape"] is None and row["phase"] != Phase.MODEL


def _is_fault(incident: Incident) -> bool:
    return incident.kind != IncidentKind.REQUEST and incident.verdict != Verdict.WRONG


def _lies_in(incident: Incident, row: Row) -> bool:
    """The work that resolved an incident has its closing time, and is no part of it.

    A call that was open at detection is part of it, whenever it returned.
    """
    is_of_run = row["run"] in (None, incident.run) or not (incident.run or row["parent_run"])
    until = max(incident.closed_at or math.inf, incident.onset_at + 2 * _SLACK_S)
    slack_s = -_SLACK_S if incident.outcome == Outcome.RESOLVED else _SLACK_S
    was_open = row["at"] - (row["took_s"] or 0) < incident.detected_at < row["at"]
    return is_of_run and (was_open or incident.onset_at - _SLACK_S <= row["at"] <= until + slack_s)
