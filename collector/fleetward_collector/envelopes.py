"""Takes off what an orchestrator puts around the messages that it types for an agent."""

import re

# The id by which the agent is to reply. In a first message, standing instructions come before it.
_MESSAGE_ID = re.compile(r"^\[MSG:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\] ", re.MULTILINE)
_BRIEFING = re.compile(r"SYSTEM INFORMATION:\s+Your instance ID: ")
# A client that missed the Enter after a briefing sends it with the message that follows.
_AFTER_BRIEFING = re.compile(
    r"(?:receive your answer|to the coordinator)\.\s+(?!YOUR ROLE)(\S.*)", re.DOTALL
)


def unwrapped(prompt: str) -> str:
    if is_briefing(prompt) and (rest := _AFTER_BRIEFING.search(prompt)):
        prompt = rest[1]
    return _MESSAGE_ID.split(prompt, maxsplit=1)[-1] if "[MSG:" in prompt else prompt


def is_briefing(prompt: str) -> bool:
    """Whether the message begins by telling a new agent who it is, which is no task."""
    return _BRIEFING.match(prompt) is not None
