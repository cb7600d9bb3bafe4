"""Turns each tick's findings into incidents that open and close, for live running and replay."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count

from fleetward_core.incident_kinds import KINDS, NO_PROGRESS, Episode
from fleetward_core.incidents import Assessment, Finding, Incident, SubjectAssessment
from fleetward_core.vocabulary import (
    AT_REST,
    LOST_TURN,
    MID_TURN,
    Activity,
    IncidentKind,
    Outcome,
    State,
    Verdict,
)

UNVERIFIED = "unverified"  # in place of a detector's name

# Telemetry of a turn's last work can arrive this long after the pane shows its prompt.
_SETTLE_S = 15
_INSTANT_S = 0.001
_REMEMBERED_RUNS = 10_000
# These are about an instance's place in its team, whichever run it has.
_OF_INSTANCE = (IncidentKind.DEADLOCK, IncidentKind.WAITING, IncidentKind.IMBALANCE)
_DELIVERY_SLACK_S = 1  # a delivery can be stamped before a tick and committed after it


def family(kind: IncidentKind) -> IncidentKind:
    """A run has at most one open incident of each family."""
    return IncidentKind.STUCK if kind in NO_PROGRESS else kind


def standing_finding(incident: Incident, findings: Iterable[Finding]) -> Finding | None:
    """The most specific finding that says the incident's trouble is still there."""
    related = (f for f in findings if family(f.kind) == family(incident.kind))
    return next(related, None)


def _is_unverified(incident: Incident, assessment: Assessment) -> bool:
    """Whether we have been blind since its trouble was last seen, with no sign of recovery.

    Silence is timed afresh after a blind time, so a missing finding is then no sign of recovery.
    """
    beat_at = assessment.beat_at if incident.kind == IncidentKind.CRASHED else 0
    has_changed = max(assessment.moved_at, beat_at) > incident.held_at or _follows_remedy(
        incident, assessment
    )
    return assessment.blind_at > incident.held_at and not has_changed


def last_known_finding(incident: Incident, assessment: Assessment) -> Finding | None:
    """Returns the standing finding or, while the incident is unverified, its last evidence."""
    finding = standing_finding(incident, assessment.findings)
    if finding or not _is_unverified(incident, assessment):
        return finding
    return Finding(
        UNVERIFIED, incident.kind, incident.confidence, incident.evidence, incident.onset_at, 0
    )


def still_stands(incident: Incident, assessment: Assessment) -> bool:
    """Whether there is no sign of recovery. A remedy that was sent is no such sign."""
    gets_nowhere = incident.kind in NO_PROGRESS and assessment.activity in MID_TURN
    # Signs of life speak only against being stuck: a looping agent shows them too.
    shows_life = incident.kind == IncidentKind.STUCK and assessment.progressing
    is_same_turn = assessment.new_turn_at <= incident.held_at or _follows_remedy(
        incident, assessment
    )
    return last_known_finding(incident, assessment) is not None or (
        gets_nowhere and is_same_turn and not shows_life
    )


def _follows_remedy(incident: Incident, assessment: Assessment) -> bool:
    """Whether an action of ours reached the agent since its trouble was last seen."""
    return assessment.delivered_at + _DELIVERY_SLACK_S > incident.held_at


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

    def step(self, assessment: Assessment, unsettled: Collection[int] = ()) -> list[Incident]:
        """Returns the incidents that opened, changed or closed.

        An agent whose incident is in `unsettled` is at its prompt because we interrupted it.
        """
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
            is_taken = self._is_open(main.instance, main.run, incident.kind)
            if _passes_to(main, incident, is_over) and not is_taken:
                self._passed_to[incident.id] = main.run
                incident.run = incident.run or main.run
                changed.append(incident)
            elif own is main:
                self._close(incident, _unmended(incident), main.at)
                changed.append(incident)
        return changed

    def _run_of(self, incident: Incident) -> str | None:
        return self._passed_to.get(incident.id, incident.run)

    def _is_open(self, instance: str, run: str | None, kind: IncidentKind) -> bool:
        return any(
            (self._run_of(each), family(each.kind)) == (run, family(kind))
            for each in self._open.get(instance, ())
        )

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
        self._work_before |= {incident.id: assessment.work_seen_at or 0 for incident in opened}
        self._known_turn_at |= {incident.id: assessment.new_turn_at for incident in opened}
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
            if _has_begun_anew(finding, assessment, since):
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
        opened = []
        for finding in held:
            if self._is_open(instance, run, finding.kind):
                continue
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
            )
            self._open.setdefault(instance, []).append(incident)
            opened.append(incident)
        return opened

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
            incident.held_at, incident.run = assessment.at, assessment.run
            self._work_before[incident.id] = assessment.work_seen_at or 0
            incident.detectors += [f.detector for f in held if f.detector not in incident.detectors]
            if _is_more_specific(held[0], incident):
                incident.detectors.sort(key=lambda name: name != held[0].detector)
                incident.kind, incident.confidence = held[0].kind, held[0].confidence
            leading = (f.evidence for f in held if f.detector == incident.detectors[0])
            incident.evidence = next(leading, incident.evidence)  # its counts go on growing
            return True
        work_before = self._work_before.get(incident.id, incident.held_at)
        if ending := _ending(incident, assessment, work_before, unsettled):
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


def _passes_to(main: Assessment, incident: Incident, is_over: bool) -> bool:
    """Whether an incident of an earlier run is now the main run's. `is_over` is of the earlier."""
    if incident.parent_run:
        return False
    is_of_process = incident.kind == IncidentKind.CRASHED and main.beat_at > 0
    if incident.run is None or incident.kind in _OF_INSTANCE or is_of_process:
        return True
    # Our remedy may be what ended the run, and the next one shows whether it worked.
    return is_over and main.replaced_at + _DELIVERY_SLACK_S > incident.detected_at


def _unmended(incident: Incident) -> Outcome:
    return Outcome.ABANDONED if incident.kind == IncidentKind.CRASHED else Outcome.FINISHED


def _is_more_specific(finding: Finding, incident: Incident) -> bool:
    if incident.kind == IncidentKind.DEGRADED and finding.kind != IncidentKind.DEGRADED:
        return True
    return incident.detectors[0] == LOST_TURN and finding.detector != LOST_TURN


def _has_begun_anew(finding: Finding, assessment: Assessment, since: float) -> bool:
    """One fault can end and the next begin between two ticks, so that the finding never lapses."""
    if KINDS[finding.kind].episode == Episode.STOP:
        return min(finding.onset_at, assessment.moved_at) > since
    return KINDS[finding.kind].episode == Episode.TURN and assessment.new_turn_at > since


def _is_another_fault(incident: Incident, assessment: Assessment, held: list[Finding]) -> bool:
    finding, last_held_at = held[0], incident.held_at
    if incident.kind == IncidentKind.NEEDS_INPUT and all(
        each.evidence != incident.evidence for each in held
    ):
        return True  # it asks something else
    if min(finding.onset_at, assessment.moved_at) <= last_held_at:
        return False
    # Trouble that is back after our remedy is a relapse, and goes on up the same ladder.
    follows_remedy = _follows_remedy(incident, assessment)
    if KINDS[incident.kind].episode == Episode.STOP:
        return not follows_remedy
    if any(KINDS[kind].episode != Episode.TURN for kind in (incident.kind, finding.kind)):
        return False
    went_on = max(assessment.new_turn_at, assessment.work_at or 0) > last_held_at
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
    if assessment.outage:  # an outage hides findings, but does not end their faults
        return None
    if assessment.activity == Activity.EXITED:
        died = assessment.state == State.DEAD or (
            incident.kind == IncidentKind.CRASHED and not assessment.is_main
        )
        return Outcome.ABANDONED if died else Outcome.FINISHED, assessment.activity_since
    at_rest = assessment.activity in AT_REST
    rested_s = assessment.at - max(assessment.activity_since, incident.held_at)
    # After a restart of the daemon, a finding has to hold anew.
    if (
        at_rest
        and rested_s >= _SETTLE_S
        and not (unsettled or standing_finding(incident, assessment.findings))
    ):
        return Outcome.FINISHED, assessment.activity_since
    return None
