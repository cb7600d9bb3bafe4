"""Turns each tick's findings into incidents that open and close, for live running and replay."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count

from fleetward_core.incident_kinds import NO_PROGRESS
from fleetward_core.incidents import Assessment, Finding, Incident, SubjectAssessment
from fleetward_core.vocabulary import (
    Activity,
    IncidentKind,
    Outcome,
    Verdict,
)
from fleetward_models.recovery import (
    ending_of,
    family,
    has_begun_anew,
    is_another_fault,
    is_more_specific,
    passes_to,
    resolution_of,
    standing_finding,
    unmended,
)

_INSTANT_S = 0.001
_REMEMBERED_RUNS = 10_000

_Holding = dict[str, tuple[float, float]]


class IncidentFold:
    """Opens an incident when a finding has held long enough, and closes it when the fault ends."""

    def __init__(self, open_incidents: Iterable[Incident] = (), first_id: int = 1) -> None:
        self.ids = count(first_id)
        self._open: dict[str, list[Incident]] = {}  # by instance
        # By instance, run and detector: when a finding began to hold, and its onset then.
        self._holding_since: dict[str, dict[str | None, _Holding]] = {}
        # By instance and run: when its last closed incident about progress last held.
        self._troubled_at: dict[tuple[str, str | None], float] = {}
        self._passed_to: dict[int, str | None] = {}  # by incident: a later run that now has it
        # By incident: the last work that was known while it held. A time would not do, as an
        # event can be stamped before a tick and committed after it.
        self._work_before: dict[int, float] = {}
        self._known_turn_at: dict[int, float] = {}  # by incident: `new_turn_at` at the last tick
        for incident in open_incidents:
            self._open.setdefault(incident.instance, []).append(incident)

    def open_incidents(self, instance: str) -> list[Incident]:
        return list(self._open.get(instance, ()))

    def instances(self) -> set[str]:
        return set(self._open)

    def is_untroubled(self, assessment: Assessment) -> bool:
        """Whether it has no finding and had none, so that a `step` would do nothing."""
        has_news = assessment.findings or assessment.ended or assessment.others
        name = assessment.instance
        return not (has_news or name in self._open or name in self._holding_since)

    def step(self, assessment: Assessment, unsettled: Collection[int] = ()) -> list[Incident]:
        """Returns the incidents that opened, changed or closed.

        An agent whose incident is in `unsettled` is at its prompt because we interrupted it.
        """
        if self.is_untroubled(assessment):
            return []
        before = self._holding_since.pop(assessment.instance, {})
        changed = self._follow_runs(assessment)
        for each in (assessment, *assessment.others):
            if each.findings or each.ended or assessment.instance in self._open:
                # A run that has just been named was known without a name.
                holding = before.get(each.run) or before.get(None if each.is_main else "", {})
                changed += self._step_run(each, list(self._held(each, holding)), unsettled)
        return list({incident.id: incident for incident in changed}.values())

    def _follow_runs(self, main: Assessment) -> list[Incident]:
        """Hands incidents on to a new main run, or closes those of a run that is gone."""
        changed = []
        for incident in self.open_incidents(main.instance):
            if (run := self._run_of(incident)) == main.run:
                continue
            own = main.of_run(run)
            is_over = own is main or own.activity == Activity.EXITED
            is_taken = family(incident.kind) in self._open_families(main.instance, main.run)
            if passes_to(main, incident, is_over) and not is_taken:
                self._passed_to[incident.id] = main.run
                incident.run = incident.run or main.run
                changed.append(incident)
            elif own is main:
                self._close(incident, unmended(incident), main.at)
                changed.append(incident)
        return changed

    def _run_of(self, incident: Incident) -> str | None:
        return self._passed_to.get(incident.id, incident.run)

    def _open_families(self, instance: str, run: str | None) -> set[IncidentKind]:
        incidents = self._open.get(instance, ())
        return {family(each.kind) for each in incidents if self._run_of(each) == run}

    def _step_run(
        self, assessment: Assessment, held: list[Finding], unsettled: Collection[int]
    ) -> list[Incident]:
        changed = self._record_ended(assessment)
        for incident in self.open_incidents(assessment.instance):
            if self._run_of(incident) != assessment.run:
                continue
            self._allow_for_late_turn(incident, assessment)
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
        opened = self._open_new(assessment.instance, assessment.at, held, assessment)
        for incident in opened:
            self._work_before[incident.id] = assessment.work_seen_at or 0
            self._known_turn_at[incident.id] = assessment.new_turn_at
        return changed + opened

    def _record_ended(self, assessment: Assessment) -> list[Incident]:
        """Gives a loop that no tick saw an incident, which is closed from its start."""
        loop, name = assessment.ended, assessment.instance
        if loop is None or self._troubled_at.get((name, assessment.run), 0) >= loop.onset_at:
            return []
        opened = self._open_new(name, assessment.at, [loop], assessment)
        for incident in opened:
            outcome = Outcome.RESOLVED if assessment.progressing else Outcome.FINISHED
            self._close(incident, outcome, assessment.at)
        return opened

    def step_subject(self, assessment: SubjectAssessment) -> list[Incident]:
        """Like `step`, for a subject that is not an instance. Its source has timed the findings."""
        changed = []
        for incident in self.open_incidents(assessment.subject):
            if standing_finding(incident, assessment.findings):
                incident.held_at = assessment.at
                changed.append(incident)
            elif assessment.is_mended:
                self._close(incident, Outcome.RESOLVED, assessment.at)
                changed.append(incident)
        return changed + self._open_new(assessment.subject, assessment.at, assessment.findings)

    def abandon(self, instance: str, at: float) -> list[Incident]:
        """Closes the incidents of an instance that has been silent too long, and returns them."""
        self._holding_since.pop(instance, None)
        incidents = self.open_incidents(instance)
        for incident in incidents:
            self._close(incident, Outcome.ABANDONED, at)
        return incidents

    def _allow_for_late_turn(self, incident: Incident, assessment: Assessment) -> None:
        """Takes back the ticks at which a fault held only because a new turn was not yet known.

        Otherwise a fault in that turn would seem to overlap the old one, and be hidden by it.
        """
        turn_at = assessment.new_turn_at
        is_news = turn_at > self._known_turn_at.get(incident.id, turn_at)
        self._known_turn_at[incident.id] = turn_at
        if is_news and incident.kind in NO_PROGRESS and turn_at > incident.detected_at:
            incident.held_at = min(incident.held_at, turn_at - _INSTANT_S)

    def _held(self, assessment: Assessment, before: _Holding) -> Iterator[Finding]:
        for finding in assessment.findings:
            since, onset_at = before.get(finding.detector, (assessment.at, finding.onset_at))
            if has_begun_anew(finding, assessment, since):
                since, onset_at = assessment.at, finding.onset_at
            # Nobody saw it hold while we were blind. The store can round `blind_at` up past `at`.
            since = min(max(since, assessment.blind_at), assessment.at)
            of_runs = self._holding_since.setdefault(assessment.instance, {})
            of_runs.setdefault(assessment.run, {})[finding.detector] = since, onset_at
            # Ticks are never quite evenly spaced, and a near miss must not cost a whole tick.
            if assessment.at - since >= 0.95 * finding.hold_s:
                yield (
                    replace(finding, onset_at=onset_at) if onset_at < finding.onset_at else finding
                )

    def _open_new(
        self, instance: str, at: float, held: Sequence[Finding], of_run: Assessment | None = None
    ) -> list[Incident]:
        """Opens an incident for each family of findings that has none."""
        run, parent_run = (of_run.run, of_run.parent_run) if of_run else (None, None)
        opened, taken = [], self._open_families(instance, run)
        for finding in held:
            if family(finding.kind) in taken:
                continue
            taken.add(family(finding.kind))
            incident = Incident(
                id=next(self.ids),
                instance=instance,
                kind=finding.kind,
                detectors=[f.detector for f in held if family(f.kind) == family(finding.kind)],
                evidence=finding.evidence,
                confidence=finding.confidence,
                onset_at=min(finding.onset_at, at),
                detected_at=at,
                held_at=at,
                run=run,
                parent_run=parent_run,
                client=of_run.client if of_run else None,
                role=of_run.role if of_run else None,
            )
            self._open.setdefault(instance, []).append(incident)
            opened.append(incident)
        return opened

    def _end_for(self, incident: Incident, assessment: Assessment, held: list[Finding]) -> bool:
        """Closes the incident if the findings are of another fault, which it would hide."""
        if not is_another_fault(incident, assessment, held):
            return False
        work_before = self._work_before.get(incident.id, incident.held_at)
        ended_at = min(max(held[0].onset_at, incident.held_at), assessment.at)
        ending = resolution_of(incident, assessment, work_before) or (Outcome.FINISHED, ended_at)
        self._close(incident, *ending)
        return True

    def _advance(
        self, incident: Incident, assessment: Assessment, held: list[Finding], unsettled: bool
    ) -> bool:
        incident.role = incident.role or assessment.role  # often named only as the run ends
        if held:
            incident.held_at, incident.run = assessment.at, assessment.run
            self._work_before[incident.id] = assessment.work_seen_at or 0
            incident.detectors += [f.detector for f in held if f.detector not in incident.detectors]
            if is_more_specific(held[0], incident):
                incident.detectors.sort(key=lambda name: name != held[0].detector)
                incident.kind, incident.confidence = held[0].kind, held[0].confidence
            leading = (f.evidence for f in held if f.detector == incident.detectors[0])
            incident.evidence = next(leading, incident.evidence)  # its counts go on growing
            return True
        work_before = self._work_before.get(incident.id, incident.held_at)
        if ending := ending_of(incident, assessment, work_before, unsettled):
            self._close(incident, *ending)
        return ending is not None

    def _close(self, incident: Incident, outcome: Outcome, at: float) -> None:
        incident.outcome = Outcome.DISMISSED if incident.verdict == Verdict.WRONG else outcome
        incident.closed_at = max(at, incident.detected_at)
        self._work_before.pop(incident.id, None)
        self._known_turn_at.pop(incident.id, None)
        self._passed_to.pop(incident.id, None)
        if incident.kind in NO_PROGRESS:
            self._troubled_at[incident.instance, incident.run] = incident.held_at
            if len(self._troubled_at) > _REMEMBERED_RUNS:
                del self._troubled_at[next(iter(self._troubled_at))]
        self._open[incident.instance].remove(incident)
        if not self._open[incident.instance]:
            del self._open[incident.instance]
