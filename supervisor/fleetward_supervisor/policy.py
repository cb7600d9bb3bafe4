"""What is done about each kind of incident, and the words that an agent is sent."""

from fleetward_core.vocabulary import MESSAGE_PREFIX, IncidentKind

# A fixed ending, so that no message ends in something that a client would complete.
_ENDING = "This message is automatic."

# Kinds that are missing here go straight to a person. No text quotes the agent's own.
_ADVICE = {
    IncidentKind.STUCK: (
        "Your turn was interrupted because nothing had happened for too long. Carry on with your "
        "task. If a command did not return, give it a timeout or find another way."
    ),
    IncidentKind.LOOP: (
        "Your turn was interrupted because you kept making the same calls and getting the same "
        "results. Carry on with your task in a different way, or say what blocks you."
    ),
    IncidentKind.ERROR_LOOP: (
        "Your turn was interrupted because one call kept failing in the same way. Find the cause "
        "before you try it again and carry on with your task, or say what blocks you."
    ),
}

PRIORITY = {
    IncidentKind.NEEDS_INPUT: 1,
    IncidentKind.CRASHED: 1,
    IncidentKind.OVERSPEND: 1,
    IncidentKind.OUTAGE: 2,
    IncidentKind.STUCK: 2,
    IncidentKind.LOOP: 2,
    IncidentKind.ERROR_LOOP: 2,
    IncidentKind.RATE_LIMITED: 3,
    IncidentKind.DEGRADED: 4,
}


def nudge_for(kind: IncidentKind) -> str | None:
    """The message that follows an interrupt, or None if an interrupt would not help."""
    advice = _ADVICE.get(kind)
    return advice and f"{MESSAGE_PREFIX} {advice} {_ENDING}"
