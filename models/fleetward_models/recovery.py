"""Judges an open incident by an assessment: it stands, has ended, or is now another fault."""

from collections.abc import Iterable

from fleetward_core.incident_kinds import KINDS, NO_PROGRESS, Episode
from fleetward_core.incidents import Assessment, Finding, Incident
from fleetward_core.vocabulary import (
    AT_REST,
    LOST_TURN,
    MID_TURN,
    Activity,
    IncidentKind,
    Outcome,
    State,
)

UNVERIFIED = "unverified"  # in place of a detector's name

# Telemetry of a turn's last work can arrive this long after the pane shows its prompt.
_SETTLE_S = 15
# These are about an instance's place in its team, whichever run it has.
_OF_INSTANCE = (IncidentKind.DEADLOCK, IncidentKind.WAITING, IncidentKind.IMBALANCE)
_DELIVERY_SLACK_S = 1  # a delivery can be stamped before a tick and committed after it
_FAMILIES = dict.fromkeys(NO_PROGRESS, IncidentKind.STUCK)


def family(kind: IncidentKind) -> IncidentKind:
    """A run has at most one open incident of each family."""
    return _FAMILIES.get(kind, kind)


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


def passes_to(main: Assessment, incident: Incident, is_over: bool) -> bool:
    """Whether an incident of an earlier run is now the main run's. `is_over` is of the earlier."""
    if incident.parent_run:
        return False
    is_of_process = incident.kind == IncidentKind.CRASHED and main.beat_at > 0
    if incident.run is None or incident.kind in _OF_INSTANCE or is_of_process:
        return True
    # Our remedy may be what ended the run, and the next one shows whether it worked.
    return is_over and main.replaced_at + _DELIVERY_SLACK_S > incident.detected_at


def unmended(incident: Incident) -> Outcome:
    return Outcome.ABANDONED if incident.kind == IncidentKind.CRASHED else Outcome.FINISHED


def is_more_specific(finding: Finding, incident: Incident) -> bool:
    if incident.kind == IncidentKind.DEGRADED and finding.kind != IncidentKind.DEGRADED:
        return True
    return incident.detectors[0] == LOST_TURN and finding.detector != LOST_TURN


def has_begun_anew(finding: Finding, assessment: Assessment, since: float) -> bool:
    """One fault can end and the next begin between two ticks, so that the finding never lapses."""
    if KINDS[finding.kind].episode == Episode.STOP:
        return min(finding.onset_at, assessment.moved_at) > since
    return KINDS[finding.kind].episode == Episode.TURN and assessment.new_turn_at > since


def is_another_fault(incident: Incident, assessment: Assessment, held: list[Finding]) -> bool:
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


def resolution_of(
    incident: Incident, assessment: Assessment, work_before: float
) -> tuple[Outcome, float] | None:
    # A reply is not recovery. Only work that came after the trouble was last seen is.
    # An agent's last export can arrive after its crash, so the work's own time counts too.
    is_news = (assessment.work_seen_at or 0) > work_before
    if is_news and assessment.work_at and assessment.work_at >= incident.onset_at:
        return Outcome.RESOLVED, assessment.work_at
    return None


def ending_of(
    incident: Incident, assessment: Assessment, work_before: float, unsettled: bool
) -> tuple[Outcome, float] | None:
    if resolution := resolution_of(incident, assessment, work_before):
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
