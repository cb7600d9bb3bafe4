"""Folds assessments into incidents, one tick after another. Live running and replay share it."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import count

from fleetward_core.incidents import Assessment, Finding, Incident
from fleetward_core.vocabulary import (
    AT_REST,
    NO_PROGRESS,
    Activity,
    IncidentKind,
    Outcome,
    State,
    Verdict,
)
from fleetward_supervisor.deciding.policy import LOST_TURN

# Telemetry of a turn's last work can arrive this long after the pane shows its prompt.
_SETTLE_S = 15


def family(kind: IncidentKind) -> IncidentKind:
    return IncidentKind.STUCK if kind in NO_PROGRESS else kind


def standing_finding(incident: Incident, assessment: Assessment) -> Finding | None:
    """The most specific finding that says the incident's trouble is still there."""
    related = (f for f in assessment.findings if family(f.kind) == family(incident.kind))
    return next(related, None)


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
            if self._advance(incident, assessment, related, incident.id in unsettled):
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


def _ending(
    incident: Incident, assessment: Assessment, work_before: float, unsettled: bool
) -> tuple[Outcome, float] | None:
    # A reply is not recovery. Only work that came after the trouble was last seen is.
    # An agent's last export can arrive after its crash, so the work's own time counts too.
    is_news = (assessment.work_seen_at or 0) > work_before
    if is_news and assessment.work_at and assessment.work_at >= incident.onset_at:
        return Outcome.RESOLVED, assessment.work_at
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
