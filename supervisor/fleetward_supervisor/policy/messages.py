"""The words that agents are sent. Of any agent's own text, they hold a plain name at most."""

import re

from fleetward_core.errors import FleetwardError
from fleetward_core.redaction import redacted
from fleetward_core.text import inert
from fleetward_core.vocabulary import (
    LONGEST_MESSAGE,
    LOST_TURN,
    MESSAGE_PREFIX,
    Action,
    IncidentKind,
)

# A fixed ending, so that no message ends in something that a client would complete.
_ENDING = "This message is automatic."
_PLAIN_NAME = re.compile(r"[A-Za-z0-9][\w.:/-]{0,79}", re.ASCII)

_BY_LADDER = {
    IncidentKind.STUCK: (
        "Nothing has happened for too long. Say in one line where you are, then carry on with "
        "your task. If a command did not return, give it a timeout or find another way."
    ),
    IncidentKind.LOOP: (
        "You keep making the same calls, the last to {subject}, and getting the same results. "
        "Carry on with your task in a different way, or say what blocks you."
    ),
    IncidentKind.ERROR_LOOP: (
        "Your call to {subject} keeps failing in the same way. Find the cause before you try it "
        "again and carry on with your task, or say what blocks you."
    ),
    IncidentKind.DEGRADED: (
        "You are making much less progress than usual. Check that what you are doing still serves "
        "your task, then carry on with it."
    ),
    IncidentKind.RATE_LIMITED: "The usage limit should have passed. Carry on with your task.",
    LOST_TURN: "Your last turn was cut short. If your task is not finished, carry on with it.",
    IncidentKind.WAITING: "You have queued work. Take the next item.",
    IncidentKind.DEADLOCK: (
        "You are waiting for {subject}, which cannot answer. Give anyone who waits for you an "
        "interim answer from what you have, then carry on without waiting."
    ),
    IncidentKind.IMBALANCE: (
        "{instance} is busy and has work queued, while {subject} is idle. Hand some of the work "
        "that is not started yet over to {subject}."
    ),
}
_BY_ACTION = {
    Action.RESTART: (
        "You were restarted, and your conversation was kept. Check what state your last step left "
        "things in. If your task is not finished, carry on with it, in another way if it was "
        "getting nowhere."
    ),
    Action.SPAWN_HELPER: (
        "Your call to {subject} still fails in the same way. A helper is looking for the cause and "
        "will write it to {report}. Go on with other parts of your task, then read that file."
    ),
}


def message_for(
    ladder: str, action: Action, number: int, instance: str, subject: str | None
) -> str | None:
    """None if the agent is only to be stopped."""
    text = _BY_ACTION.get(action) or _BY_LADDER.get(ladder)
    if text is None or action in (Action.TERMINATE, Action.PAUSE, Action.ESCALATE):
        return None
    names = {"instance": named(instance, "an agent"), "report": _report(number)}
    is_peer = ladder in (IncidentKind.DEADLOCK, IncidentKind.IMBALANCE)
    return framed(text.format(subject=named(subject, "a peer" if is_peer else "a tool"), **names))


def helper_brief(number: int) -> str:
    return framed(
        "Another agent in this folder keeps getting the same failure. Look at the latest changes, "
        f"run the project's checks, and write the likely cause and its remedy to "
        f"{_report(number)}. Change no other file, and start no other agent."
    )


def consultation(number: int, kind: IncidentKind, instance: str) -> str:
    return framed(
        f"Incident {number} ({kind}, {named(instance, 'an agent')}) has outlasted the usual "
        "remedies. Look into it with your fleetward tools, then mend it or escalate it."
    )


def supervisors_words(words: str) -> str:
    """Redacted for the agent too, so that it gets nothing but what a person was shown."""
    line = " ".join(inert(words.encode(errors="replace").decode()).split())
    if not 0 < len(line) <= LONGEST_MESSAGE:
        raise FleetwardError(f"give 1 to {LONGEST_MESSAGE} characters of text, not {len(line)}")
    return redacted(line)


def relayed(words: str) -> str:
    """The one message that is not ours."""
    return framed(f"From a supervisor: {words}")


def _report(number: int) -> str:
    return f"fleetward-help-{number}.md"


def named(name: str | None, otherwise: str) -> str:
    return name if name and _PLAIN_NAME.fullmatch(name) else otherwise


def framed(text: str) -> str:
    return f"{MESSAGE_PREFIX} {text} {_ENDING}"
