"""The deciding half of a tick: from assessments to incidents, decisions and instances' states."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace

from fleetward_core.actions import ACTIONS
from fleetward_core.formatting.phrases import subject_of
from fleetward_core.incidents import Assessment, Incident, StateInterval, SubjectAssessment
from fleetward_core.text import duration
from fleetward_core.vocabulary import TASK_PREFIX, Activity, DecisionStatus, Outcome, Verdict
from fleetward_models.incidents import IncidentFold
from fleetward_models.recovery import (
    last_known_finding,
    standing_finding,
    still_stands,
)
from fleetward_supervisor.decider import Decider
from fleetward_supervisor.evaluator import Evaluator
from fleetward_supervisor.failures import InstanceFailures
from fleetward_supervisor.ledger import Ledger
from fleetward_supervisor.plugins import FindingSource, SourceFindings
from fleetward_supervisor.policy.base import Situation
from fleetward_supervisor.request_queue import RequestQueue
from fleetward_supervisor.states import StateLog

_EXITED = Activity.EXITED

log = logging.getLogger(__name__)


class Reconciler:
    """Its caller holds the supervisor's lock, and saves the ledger afterwards."""

    def __init__(
        self,
        ledger: Ledger,
        fold: IncidentFold,
        decider: Decider,
        requests: RequestQueue,
        evaluator: Evaluator,
        sources: Sequence[FindingSource],
        failures: InstanceFailures,
        clock: Callable[[], float],
    ) -> None:
        self._ledger = ledger
        self._fold = fold
        self._decider = decider
        self._requests = requests
        self._evaluator = evaluator
        self._sources = sources
        self._failures = failures
        self._clock = clock
        self._states = StateLog()

    def reconcile(self, assessments: list[Assessment]) -> list[StateInterval]:
        """Returns the state of each open instance."""
        assessments, subjects = self._ask_sources(assessments)
        now = self._clock()
        present = {each.instance for each in assessments} | self._failures.instances()
        self._abandon_all_but(present | {each.subject for each in subjects}, now)
        self._states.keep(set() if self._evaluator.was_blind else present)
        standing = {}
        for assessment in assessments:
            try:  # `caught` would double the cost of a healthy instance
                standing[assessment.instance] = self._reconcile_instance(assessment)
            except Exception as error:
                self._failures.add(assessment.instance, error)
        outage = any(each.outage for each in assessments)
        for subject in subjects:
            with self._failures.caught(subject.subject):
                self._reconcile_subject(subject, outage)
        instances = {each.instance: each for each in assessments if not each.is_group}
        self._requests.advance(instances, now, self._failures)
        failing = self._failures.instances() - {each.subject for each in subjects}
        failing -= {each.instance for each in assessments if each.is_group}
        return [
            self._states.observe_unknown(name, now, self._fold.open_incidents(name))
            if name in failing
            else self._states.observe(instances[name], standing[name])
            for name in sorted(instances.keys() | failing)
        ]

    def _ask_sources(
        self, assessments: list[Assessment]
    ) -> tuple[list[Assessment], list[SubjectAssessment]]:
        """Returns the assessments with the sources' findings added, and the other subjects."""
        subjects: list[SubjectAssessment] = []
        for source in self._sources:
            found = source.find(assessments, self._evaluator.scored, self._evaluator.was_blind)
            subjects += found.subjects
            assessments = [_with_findings(each, found) for each in assessments]
        return assessments, subjects

    def _abandon_all_but(self, present: set[str], now: float) -> None:
        for name in self._fold.instances() - present:
            # After a blind time an instance may yet be heard from. A task is read from its file.
            if name.startswith(TASK_PREFIX) or not self._evaluator.is_catching_up:
                with self._failures.caught(name):
                    for incident in self._note(self._fold.abandon(name, now)):
                        self._decider.conclude(Situation(incident=incident, at=now), is_gone=True)

    def _reconcile_instance(self, assessment: Assessment) -> list[Incident]:
        """Returns the incidents that the instance's state should show."""
        name = assessment.instance
        if self._fold.is_untroubled(assessment):
            self._retire_if_ended(assessment)
            return []
        earlier = self._fold.open_incidents(name)
        unsettled = [
            each.id
            for each in earlier
            if self._decider.is_unsettled(each, assessment.of_run(each.run))
        ]
        # While we stop and start an agent, its exit is neither a crash nor the end of its run.
        if not (name in self._requests.being_terminated or any(map(self._is_stopping, earlier))):
            for incident in self._note(self._fold.step(assessment, unsettled)):
                own = assessment.of_run(incident.run)
                self._decider.conclude(Situation.of_instance(incident, own), is_gone=False)
            for incident in self._fold.open_incidents(name):
                own = assessment.of_run(incident.run)
                finding = last_known_finding(incident, own)
                situation = Situation.of_instance(incident, own, finding)
                self._decider.advance(replace(situation, main=assessment))

        if not (incidents := self._fold.open_incidents(name)):
            self._retire_if_ended(assessment)
        return [
            incident
            for incident in incidents
            if incident.verdict != Verdict.WRONG
            and (
                still_stands(incident, assessment.of_run(incident.run)) or incident.id in unsettled
            )
        ]

    def _retire_if_ended(self, main: Assessment) -> None:
        if main.activity != _EXITED or main.outage:
            return
        if all(run.activity == _EXITED for run in main.others):
            self._evaluator.retire(main.instance)

    def _reconcile_subject(self, subject: SubjectAssessment, outage: bool) -> None:
        if any(map(self._is_stopping, self._fold.open_incidents(subject.subject))):
            return
        for incident in self._note(self._fold.step_subject(subject)):
            self._decider.conclude(Situation(incident=incident, at=subject.at), is_gone=False)
        for incident in self._fold.open_incidents(subject.subject):
            finding = standing_finding(incident, subject.findings)
            # A source times its findings afresh after a blind time, so a missing one shows nothing.
            is_unverified = finding is None and self._evaluator.blind_until > incident.held_at
            if is_unverified and not incident.is_taken_over:
                continue
            self._decider.advance(
                Situation(incident=incident, at=subject.at, finding=finding, outage=outage)
            )

    def _is_stopping(self, incident: Incident) -> bool:
        last = self._ledger.last_decision(incident)
        is_under_way = last is not None and last.status == DecisionStatus.ACTING
        return last is not None and is_under_way and ACTIONS[last.action].is_drastic

    def _note(self, changed: list[Incident]) -> list[Incident]:
        """Puts the fold's changes in the ledger and the log, and returns the closed incidents.

        All are noted before any is concluded: that may fail, and the fold reports a change once.
        """
        new = {incident.id for incident in changed if self._ledger.note_incident(incident)}
        for incident in changed:
            name = f"#{incident.id} {subject_of(incident)}"
            if incident.id in new:
                log.warning("%s %s: %s", name, incident.kind, incident.evidence)
            if incident.closed_at is not None:
                took = duration(incident.closed_at - incident.detected_at)
                how = "resolved by new work" if incident.outcome == Outcome.RESOLVED else None
                log.info("%s %s, %s after detection", name, how or incident.outcome, took)
        return [incident for incident in changed if incident.closed_at is not None]


def _with_findings(assessment: Assessment, found: SourceFindings) -> Assessment:
    more = found.of_instances.get(assessment.instance, ())
    overruled = found.overruled.get(assessment.instance)
    if not (more or overruled):
        return assessment
    kept = (finding for finding in assessment.findings if finding.kind != overruled)
    return replace(assessment, findings=(*kept, *more))
