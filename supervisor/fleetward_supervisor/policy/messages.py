"""Builds the messages that agents are sent. They quote no agent's text, except plain names."""

import re

from fleetward_core.actions import ACTIONS
from fleetward_core.errors import FleetwardError
from fleetward_core.incident_kinds import LADDERS
from fleetward_core.incidents import Finding, Incident
from fleetward_core.redaction import redacted
from fleetward_core.text import duration, inert
from fleetward_core.vocabulary import LONGEST_MESSAGE, MESSAGE_PREFIX, Action, IncidentKind

# A fixed ending, so that no message ends in something that a client would complete.
_ENDING = "This message is automatic."
_PLAIN_NAME = re.compile(r"[A-Za-z0-9][\w.:/-]{0,79}", re.ASCII)

SUBAGENT_STOPPED = f"{MESSAGE_PREFIX} This sub-agent was stopped. {_ENDING}"
TURN_ENDED = f"{MESSAGE_PREFIX} This turn was ended, and a person was told why. {_ENDING}"


def message_for(
    ladder: str, action: Action, incident: Incident, finding: Finding, was_told: bool = False
) -> str | None:
    """Returns the message for a ladder's step, or None if the agent is only to be stopped."""
    spec = LADDERS[ladder]
    text = ACTIONS[action].message or (was_told and spec.later_message) or spec.message
    if text is None or ACTIONS[action].halts_agent:
        return None
    said = text.format(
        subject=plain_name_or(finding.subject, "a peer" if spec.involves_peer else "a tool"),
        instance=plain_name_or(incident.instance, "an agent"),
        report=_report_file(incident.id),
    )
    is_about_progress = spec.later_message and not ACTIONS[action].message
    return automatic_message(f"{said} {_facts(incident, finding)}" if is_about_progress else said)


def _facts(incident: Incident, finding: Finding) -> str:
    """An agent that is told what exactly went wrong recovers more often."""
    lost = duration(max(incident.held_at - incident.onset_at, 1))
    extent = f"happened {finding.repeats:d} times in" if finding.repeats else "gone on for"
    sentences = [f"This has {extent} {lost}."]
    for label, name in (("program", finding.program), ("file", finding.file)):
        if name := plain_name_or(name, ""):
            sentences.append(f"The {label} is {name}.")
    return " ".join(sentences)


def parent_message(ladder: str, action: Action, run: str | None, subject: str | None) -> str | None:
    """Returns what a sub-agent's parent is told, or None if the parent is to be left at rest."""
    text, fault = ACTIONS[action].parent_message, LADDERS[ladder].subagent_fault
    if text is None or fault is None:
        return None
    subagent = plain_name_or((run or "").rpartition("/")[2], "(unnamed)")
    fault = fault.format(subject=plain_name_or(subject, "a tool"))
    return automatic_message(text.format(subagent=subagent, fault=fault))


def helper_brief(number: int) -> str:
    return automatic_message(
        "Another agent in this folder keeps getting the same failure. Look at the latest changes, "
        f"run the project's checks, and write the likely cause and its remedy to "
        f"{_report_file(number)}. Change no other file, and start no other agent."
    )


def consultation(number: int, kind: IncidentKind, instance: str) -> str:
    return automatic_message(
        f"Incident {number} ({kind}, {plain_name_or(instance, 'an agent')}) has outlasted the "
        "usual remedies. Look into it with your fleetward tools, then mend it or escalate it."
    )


def checked_text(text: str) -> str:
    """Returns a supervisor's text as one inert line. The agent gets it redacted, as people do."""
    return redacted(one_line(text))


def one_line(text: str) -> str:
    line = " ".join(inert(text.encode(errors="replace").decode()).split())
    if not 0 < len(line) <= LONGEST_MESSAGE:
        raise FleetwardError(f"give 1 to {LONGEST_MESSAGE} characters of text, not {len(line)}")
    return line


def relayed(text: str) -> str:
    """Wraps a supervisor's text: the only message that fleetward did not write."""
    return automatic_message(f"From a supervisor: {text}")


def _report_file(number: int) -> str:
    return f"fleetward-help-{number}.md"


def plain_name_or(name: str | None, otherwise: str) -> str:
    """Returns the name only if it is plain, so that telemetry cannot inject instructions."""
    return name if name and _PLAIN_NAME.fullmatch(name) else otherwise


def automatic_message(text: str) -> str:
    return f"{MESSAGE_PREFIX} {text} {_ENDING}"
