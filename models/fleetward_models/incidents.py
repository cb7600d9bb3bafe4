"""Folds assessments into incidents, one tick after another. Live running and replay share it."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import count

from fleetward_core.incidents import Assessment, Finding, Incident
from fleetward_core.vocabulary import (
    AT_REST,
    LOST_TURN,
    MID_TURN,
    NO_PROGRESS,
    Activity,
    IncidentKind,
    Outcome,
    State,
    Verdict,
)

UNVERIFIED = "unverified"  # in place of a detector's name

# Telemetry of a turn's last work can arrive this long after the pane shows its prompt.
_SETTLE_S = 15
_DELIVERY_SLACK_S = 1  # a delivery can be stamped before a tick and committed after it
# Each of these has a clear beginning, so one that begins again is a new fault.
_FAULTS_OF_A_TURN = (IncidentKind.STUCK, IncidentKind.LOOP, IncidentKind.ERROR_LOOP)
_FAULTS_OF_A_STOP = (IncidentKind.NEEDS_INPUT, IncidentKind.CRASHED)


def family(kind: IncidentKind) -> IncidentKind:
    return IncidentKind.STUCK if kind in NO_PROGRESS else kind


def standing_finding(incident: Incident, assessment: Assessment) -> Finding | None:
    """The most specific finding that says the incident's trouble is still there."""
    related = (f for f in assessment.findings if family(f.kind) == family(incident.kind))
    return next(related, None)


def _is_unverified(incident: Incident, seen: Assessment) -> bool:
    """Whether we have been blind since its trouble was last seen, and know nothing against it.

    Silence is timed afresh after a blind time, so a missing finding is then no sign of recovery.
    """
    beat_at = seen.beat_at if incident.kind == IncidentKind.CRASHED else 0
    has_changed = max(seen.moved_at, beat_at) > incident.held_at or _follows_remedy(incident, seen)
    return seen.blind_at > incident.held_at and not has_changed


def last_known_finding(incident: Incident, seen: Assessment) -> Finding | None:
    """The standing finding or, while the incident is unverified, what it last said."""
    finding = standing_finding(incident, seen)
    if finding or not _is_unverified(incident, seen):
        return finding
    return Finding(
        UNVERIFIED, incident.kind, incident.confidence, incident.evidence, incident.onset_at, 0
    )


def still_stands(incident: Incident, seen: Assessment) -> bool:
    """Whether nothing speaks against an open incident. That we sent a remedy does not."""
    gets_nowhere = incident.kind in NO_PROGRESS and seen.activity in MID_TURN
    shows_life = incident.kind == IncidentKind.STUCK and seen.progressing  # a loop is alive too
    is_same_turn = seen.new_turn_at <= incident.held_at or _follows_remedy(incident, seen)
    return last_known_finding(incident, seen) is not None or (
        gets_nowhere and is_same_turn and not shows_life
    )


def _follows_remedy(incident: Incident, seen: Assessment) -> bool:
    """Whether an action of ours reached the agent since its trouble was last seen."""
    return seen.delivered_at + _DELIVERY_SLACK_S > incident.held_at


class IncidentFold:
    def __init__(self, open_incidents: Iterable[Incident] = (), first_id: int = 1) -> None:
        self.ids = count(first_id)
        self._open: dict[str, dict[IncidentKind, Incident]] = {}
        # By instance and detector: when a finding began to hold, and the onset that it gave then.
        self._holding_since: dict[str, dict[str, tuple[float, float]]] = {}
        # By incident: the last work that was known while it held. A time would not do, as an
        # event can be stamped before a tick and committed after it.
        self._work_before: dict[int, float] = {}
        for incident in open_incidents:
            self._open.setdefault(incident.instance, {})[family(incident.kind)] = incident

    def open_incidents(self, instance: str) -> list[Incident]:
        return list(self._open.get(instance, {}).values())

    def instances(self) -> set[str]:
        return set(self._open)

    def step(self, assessment: Assessment, unsettled: Collection[int] = ()) -> list[Incident]:
        """Return the incidents that opened, changed or closed.

        An agent whose incident is in `unsettled` is at its prompt because we interrupted it.
        """
        held = list(self._held(assessment))
        changed = []
        for incident in self.open_incidents(assessment.instance):
            related = [f for f in held if family(f.kind) == family(incident.kind)]
            if (
                related
                and incident.id not in unsettled
                and self._end_for(incident, assessment, related)
            ):
                changed.append(incident)
                held = [
                    replace(f, onset_at=max(f.onset_at, incident.held_at)) if f in related else f
                    for f in held
                ]
            elif self._advance(incident, assessment, related, incident.id in unsettled):
                changed.append(incident)
        for finding in held:
            if family(finding.kind) not in self._open.get(assessment.instance, {}):
                changed.append(self._begin(assessment, finding, held))
        return changed

    def abandon(self, instance: str, at: float) -> list[Incident]:
        """For an instance that has not been heard of for too long."""
        self._holding_since.pop(instance, None)
        incidents = self.open_incidents(instance)
        for incident in incidents:
            self._close(incident, Outcome.ABANDONED, at)
        return incidents

    def _held(self, assessment: Assessment) -> Iterator[Finding]:
        before = self._holding_since.pop(assessment.instance, {})
        for finding in assessment.findings:
            since, onset_at = before.get(finding.detector, (assessment.at, finding.onset_at))
            if _has_begun_anew(finding, assessment, since):
                since, onset_at = assessment.at, finding.onset_at
            since = max(since, assessment.blind_at)  # nobody saw it hold while we were blind
            self._holding_since.setdefault(assessment.instance, {})[finding.detector] = (
                since,
                onset_at,
            )
            # Ticks are never quite evenly spaced, and a hair's breadth must not cost a whole one.
            if assessment.at - since >= 0.95 * finding.hold_s:
                yield replace(finding, onset_at=min(onset_at, finding.onset_at))

    def _begin(self, assessment: Assessment, finding: Finding, held: list[Finding]) -> Incident:
        incident = Incident(
            id=next(self.ids),
            instance=assessment.instance,
            kind=finding.kind,
            detectors=[f.detector for f in held if family(f.kind) == family(finding.kind)],
            evidence=finding.evidence,
            confidence=finding.confidence,
            onset_at=min(finding.onset_at, assessment.at),
            detected_at=assessment.at,
            held_at=assessment.at,
        )
        self._open.setdefault(incident.instance, {})[family(finding.kind)] = incident
        self._work_before[incident.id] = assessment.work_seen_at or 0
        return incident

    def _end_for(self, incident: Incident, assessment: Assessment, held: list[Finding]) -> bool:
        """Closes the incident if the findings are of another fault, which it would hide."""
        if not _is_another_fault(incident, assessment, held):
            return False
        work_before = self._work_before.get(incident.id, incident.held_at)
        ended_at = min(max(held[0].onset_at, incident.held_at), assessment.at)
        ending = _resolution(incident, assessment, work_before) or (Outcome.FINISHED, ended_at)
        self._close(incident, *ending)
        return True

    def _advance(
        self, incident: Incident, assessment: Assessment, held: list[Finding], unsettled: bool
    ) -> bool:
        if held:
            incident.held_at = assessment.at
            self._work_before[incident.id] = assessment.work_seen_at or 0
            incident.detectors += [f.detector for f in held if f.detector not in incident.detectors]
            sharpens = incident.kind == IncidentKind.DEGRADED != held[0].kind
            if sharpens or incident.detectors[0] == LOST_TURN != held[0].detector:
                incident.detectors.sort(key=lambda name: name != held[0].detector)
                incident.kind, incident.evidence = held[0].kind, held[0].evidence
                incident.confidence = held[0].confidence
            return True
        work_before = self._work_before.get(incident.id, incident.held_at)
        if ending := _ending(incident, assessment, work_before, unsettled):
            self._close(incident, *ending)
        return ending is not None

    def _close(self, incident: Incident, outcome: Outcome, at: float) -> None:
        incident.outcome = Outcome.DISMISSED if incident.verdict == Verdict.WRONG else outcome
        incident.closed_at = max(at, incident.detected_at)
        self._work_before.pop(incident.id, None)
        del self._open[incident.instance][family(incident.kind)]
        if not self._open[incident.instance]:
            del self._open[incident.instance]


def _has_begun_anew(finding: Finding, seen: Assessment, since: float) -> bool:
    """One fault can end and the next begin between two ticks, so that the finding never lapses."""
    if finding.kind in _FAULTS_OF_A_STOP:
        return min(finding.onset_at, seen.moved_at) > since
    return finding.kind in _FAULTS_OF_A_TURN and seen.new_turn_at > since


def _is_another_fault(incident: Incident, seen: Assessment, held: list[Finding]) -> bool:
    finding, last_held_at = held[0], incident.held_at
    if incident.kind == IncidentKind.NEEDS_INPUT and all(
        each.evidence != incident.evidence for each in held
    ):
        return True  # it asks something else
    if min(finding.onset_at, seen.moved_at) <= last_held_at:
        return False
    # Trouble that is back after our remedy is a relapse, and goes on up the same ladder.
    follows_remedy = _follows_remedy(incident, seen)
    if incident.kind in _FAULTS_OF_A_STOP:
        return not follows_remedy
    if incident.kind not in _FAULTS_OF_A_TURN or finding.kind not in _FAULTS_OF_A_TURN:
        return False
    went_on = max(seen.new_turn_at, seen.work_at or 0) > last_held_at
    return all(each.kind != incident.kind for each in held) or (went_on and not follows_remedy)


def _resolution(
    incident: Incident, assessment: Assessment, work_before: float
) -> tuple[Outcome, float] | None:
    # A reply is not recovery. Only work that came after the trouble was last seen is.
    # An agent's last export can arrive after its crash, so the work's own time counts too.
    is_news = (assessment.work_seen_at or 0) > work_before
    if is_news and assessment.work_at and assessment.work_at >= incident.onset_at:
        return Outcome.RESOLVED, assessment.work_at
    return None


def _ending(
    incident: Incident, assessment: Assessment, work_before: float, unsettled: bool
) -> tuple[Outcome, float] | None:
    if resolution := _resolution(incident, assessment, work_before):
        return resolution
    if assessment.catching_up:  # its activity may be out of date
        return None
    if assessment.outage:  # that hides the findings of those it hits, and ends none of them
        return None
    if assessment.activity == Activity.EXITED:
        died = assessment.state == State.DEAD
        return Outcome.ABANDONED if died else Outcome.FINISHED, assessment.activity_since
    at_rest = assessment.activity in AT_REST
    rested_s = assessment.at - max(assessment.activity_since, incident.held_at)
    # After a restart of the daemon, a finding has to hold anew.
    if (
        at_rest
        and rested_s >= _SETTLE_S
        and not (unsettled or standing_finding(incident, assessment))
    ):
        return Outcome.FINISHED, assessment.activity_since
    return None
