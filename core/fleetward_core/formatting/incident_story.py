"""Tells an incident's story as a timeline of sentences, for `explain` and the Incident page."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise

from fleetward_core.formatting.phrases import other_target
from fleetward_core.text import duration, local_time
from fleetward_core.views.incident import DecisionDetail, HistoryEntry, IncidentDetail
from fleetward_core.vocabulary import DecisionStatus, IncidentKind, Verdict

_AT_ONCE_S = 1  # a status stored this soon after a decision was created is its first status
_WITH_MESSAGE = (DecisionStatus.OBSERVED, DecisionStatus.PROPOSED, DecisionStatus.ACTING)
_STATUS_WORDS: dict[str, str] = {
    DecisionStatus.ACTING: "started",
    DecisionStatus.APPROVED: "approved by a person",
    DecisionStatus.REJECTED: "rejected by a person",
}


@dataclass(frozen=True)
class StoryEntry:
    """One line of the story, with the details and the screen to show under it."""

    at: str | None
    text: str
    details: dict[str, str] = field(default_factory=dict)
    screen: str | None = None


@dataclass(frozen=True)
class _StatusChange:
    at: str | None  # None if the time was not recorded
    status: str
    guard: str | None = None
    result: str | None = None


def story_entries(row: IncidentDetail) -> Iterator[StoryEntry]:
    """An entry with a time states only what was known then. Entries with no time come last."""
    findings = [change for change in row.history if change.type == "incident"]
    entries = list(_detection(row, findings))
    for decision in row.decisions:
        changes = [
            _StatusChange(change.at, change.status, change.guard, change.result)
            for change in row.history
            if change.decision == decision.id
        ]
        entries += _decision_entries(decision, row, changes or list(_timed_statuses(decision)))
    if row.acknowledged_at:
        entries.append(StoryEntry(row.acknowledged_at, "A person took it over."))
    if row.closed_at:
        how = "Resolved by new work" if row.resolved_at else f"Closed as {row.outcome}"
        took = duration(_seconds(row.detected_at, row.closed_at))
        entries.append(StoryEntry(row.closed_at, f"{how}, {took} after detection."))
    yield from sorted(entries, key=lambda entry: (entry.at is None, entry.at))
    yield from _hindsight(row)


def _seconds(start: str, end: str) -> float:
    return (datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds()


def _detection(row: IncidentDetail, findings: list[HistoryEntry]) -> Iterator[StoryEntry]:
    if row.kind == IncidentKind.REQUEST:
        yield StoryEntry(row.detected_at, row.evidence)
        return
    # Detectors that fire later are added to the incident, and may replace its evidence.
    first = findings[0] if findings else row if len(row.detectors) == 1 else None
    named = first.detectors if first else ()
    text = f"Detected {duration(_seconds(row.onset_at, row.detected_at))} later"
    text += f" by {', '.join(named)}" if named else ""
    yield StoryEntry(row.onset_at, "The trouble began.")
    yield StoryEntry(row.detected_at, text + (f": {first.evidence}" if first else "."))
    for before, change in pairwise(findings):
        if change.kind != before.kind:
            yield StoryEntry(change.at, f"Now seen as {change.kind}: {change.evidence}")
    if others := ", ".join(name for name in row.detectors if name not in named):
        is_shown = any(each.evidence == row.evidence for each in (*findings, first) if each)
        text = f"While it was open, it was {'also ' if named else ''}found by {others}"
        yield StoryEntry(None, text + ("." if is_shown else f": {row.evidence}"))


def _timed_statuses(decision: DecisionDetail) -> Iterator[_StatusChange]:
    """The statuses whose times the decision itself records."""
    if decision.status == DecisionStatus.SENT:
        yield _StatusChange(decision.created_at, DecisionStatus.SENT)
    if decision.answered_at:
        is_rejected = decision.status == DecisionStatus.REJECTED
        answer = DecisionStatus.REJECTED if is_rejected else DecisionStatus.APPROVED
        yield _StatusChange(decision.answered_at, answer)
    if decision.acted_at:
        yield _StatusChange(decision.acted_at, DecisionStatus.ACTING)


def _decision_entries(
    decision: DecisionDetail, incident: IncidentDetail, changes: list[_StatusChange]
) -> Iterator[StoryEntry]:
    """An entry for each status that the decision has had. The first one gives its reasons."""
    if not changes or changes[-1].status != decision.status:
        changes = [*changes, _StatusChange(None, decision.status, decision.guard, decision.result)]
    if not changes[0].at or _seconds(decision.created_at, changes[0].at) > _AT_ONCE_S:
        changes = [_StatusChange(decision.created_at, "drafted"), *changes]
    for change in changes:
        status = change.status
        text = f"{decision.action} {_STATUS_WORDS.get(status, status)}"
        details: dict[str, str | None] = {}
        if change is changes[0]:
            text += (
                f": {decision.rationale} "
                f"(priority {decision.priority}, confidence {decision.confidence:.2f})"
            )
            details = {
                "to": other_target(decision, incident),
                "trigger": decision.trigger if decision.trigger != incident.evidence else None,
                "record": decision.advice,
            }
        details |= {
            "guard": change.guard,
            "message": decision.message if status in _WITH_MESSAGE else None,
            "result": change.result,
        }
        shown = {label: words for label, words in details.items() if words}
        yield StoryEntry(change.at, text, shown, decision.screen if change is changes[-1] else None)


def _hindsight(row: IncidentDetail) -> Iterator[StoryEntry]:
    if not row.closed_at:
        yield StoryEntry(None, "It is still open.")
    for decision in row.decisions:
        if decision.worked is not None and decision.acted_at and row.kind != IncidentKind.REQUEST:
            outcome = "it worked" if decision.worked else "it did not end the trouble"
            yield StoryEntry(
                None, f"The {decision.action} of {local_time(decision.acted_at)}: {outcome}."
            )
    if row.verdict == Verdict.WRONG:
        yield StoryEntry(None, "A person marked it wrong: a false alarm, so no remedy is credited.")
    elif row.verdict:
        yield StoryEntry(None, f"A person marked it {row.verdict}.")
