"""The description of one client, which its folder gives to the registry."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from fleetward_collector.clients.conventions import Conventions
from fleetward_collector.clients.hook_reader import HookReader
from fleetward_collector.dialects.base import Dialect
from fleetward_collector.transcripts.locator import TranscriptLocator
from fleetward_collector.transcripts.reader import TranscriptReader


@dataclass(frozen=True, kw_only=True)
class HistoryFiles:
    """Where a client keeps its conversations."""

    variable: str | None = None  # the environment variable that replaces `usual`
    usual: str = ""  # a folder in the user's home
    below: str = ""  # a folder in that one, to which the patterns apply
    conversations: tuple[str, ...]
    subagents: tuple[str, ...] = ()
    live: str | None = None  # the pattern of running conversations, if not the first; with no `**`
    # If the files are databases: the transcripts in one, each with the time that it was written.
    sessions: Callable[[Path], dict[Path, float]] | None = None

    def root(self) -> Path:
        moved_to = os.environ.get(self.variable) if self.variable else None
        return Path(moved_to or Path.home() / self.usual, self.below)


@dataclass(frozen=True, kw_only=True)
class HookSettings:
    """What `hooks install` adds to a client's settings, and where."""

    variable: str  # the environment variable that replaces `usual`
    usual: str = ""  # a folder in the user's home
    below: str  # the file in that folder
    events: tuple[str, ...]
    timeout: int  # in the client's own unit
    then: str  # what its user must know afterwards

    def file(self) -> Path:
        return Path(os.environ.get(self.variable) or Path.home() / self.usual, self.below)


@dataclass(frozen=True, kw_only=True)
class Client:
    """Everything that is particular to one coding CLI. Only a name and a profile are required."""

    name: str  # the same in its folder's name, its profile and its events
    profile_file: Path  # how to read its screen, start it and resume it
    aliases: tuple[str, ...] = ()  # other names that people give to its agents
    dialect: type[Dialect] | None = None  # maps its telemetry to events
    transcript_reader: type[TranscriptReader] | None = None
    transcript_locator: type[TranscriptLocator] | None = None  # needs a transcript reader
    output_log_reader: type[TranscriptReader] | None = None  # imports what it prints when headless
    history: HistoryFiles | None = None  # for discovery and `import`; needs a reader and locator
    hook_reader: type[HookReader] | None = None
    hook_settings: HookSettings | None = None  # needs a hook reader
    conventions: Conventions = field(default_factory=Conventions)
    # Whether its transcript has the end of every turn, even of one that was interrupted.
    transcript_has_every_end: bool = False
    # If its sources share no id for a tool call, duplicates are matched by tool name and time.
    tool_calls_have_ids: bool = True
    # Its own environment variables that switch telemetry on, besides OpenTelemetry's.
    telemetry_variables: tuple[str, ...] = ()
    # What makes its telemetry carry its tool calls' arguments, such as `set NAME=1`.
    content_switch: str | None = None
    # Its tools that return only when a person has answered.
    question_tools: tuple[str, ...] = ()
    # Its tools that only wait for sub-agents.
    subagent_wait_tools: tuple[str, ...] = ()
    # If not, a parent can do nothing but wait while its sub-agent runs.
    has_background_subagents: bool = True
