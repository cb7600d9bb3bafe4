"""The schema of a screen profile: the TOML file that says how to read and start one client.

Patterns are searched for in one line at a time. They are anchored to columns and glyphs that only
the client itself draws, so that an agent's own output cannot imitate a dialog or a spinner.
"""

import re
import tomllib
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from pydantic import Field, ValidationError

from fleetward_core.errors import FleetwardError
from fleetward_core.files import read_text
from fleetward_core.settings import Section

Pattern = re.Pattern[str]

_NEVER = re.compile(r"(?!)")
_ALWAYS = re.compile("")


class BoxPatterns(Section):
    """The input box: a top border, a row that starts with the prompt, more rows, a border."""

    top: Pattern
    prompt: Pattern = _NEVER
    margin: Pattern | None = None  # for a box with no prompt: what each row has before its text
    padding: tuple[int, int] = (0, 0)  # in such a box, the rows above and below the text
    bottom: Pattern
    scrolls: bool = False  # as a shell does: the prompt is last, and a turn prints below it
    borders_optional: bool = False  # if they are missing, the box ends at a blank line
    heading: Pattern | None = None  # must be one of the few lines above the box
    footer_lines: int  # the most lines of text that may follow the box
    not_footer: Pattern = _NEVER
    placeholder: Pattern = _NEVER  # the hint in an empty box, for when it is not drawn dim
    scrolled: Pattern | None = None  # the top border, when a tall draft hides the prompt
    collapsed_paste: Pattern = _NEVER
    longest_paste: int | None = None  # a longer one would be collapsed, so it is sent in parts
    decoration: Pattern = _NEVER  # animated characters, which are read as spaces
    insert_mode: Pattern = _NEVER  # in the box or its footer: Escape only leaves vim's insert mode


class SafetyPatterns(Section):
    """What the screen must show before the client gets a key."""

    cursor: bool = False  # the cursor is in the box
    footer: Pattern | None = None  # one of the lines under an empty box
    hint: Pattern = _ALWAYS  # the prompt's row in an empty box
    other_view: Pattern = _NEVER  # in the box or its footer: keys would go to another agent
    title: Pattern = _ALWAYS  # the pane's title while no turn is running
    turn_end: Pattern = _NEVER  # the line that closes a turn
    after_turn: Pattern = _NEVER  # starts each paragraph that may follow that line
    overlay: Pattern = _NEVER  # in the last paragraph above the box, when no turn is running


class BusyPatterns(Section):
    """Signs of a running turn."""

    status: Pattern  # a line above the box; a group named `dim` must be drawn dim
    status_lines: int  # how far above the box it may be
    footer: Pattern = _NEVER
    title: Pattern = _NEVER
    confirm_interrupt: Pattern | None = None  # in the footer: it wants its interrupt key again
    doubt: Pattern = _NEVER  # in the prompt's row with its escapes: not busy for sure, nor idle
    retrying: Pattern = _NEVER  # in the status line: the provider answered with an error
    compacting: Pattern = _NEVER
    counter: Pattern = _NEVER  # in the status line: a figure that grows as the answer streams
    background: Pattern = _NEVER  # the last paragraph: it waits for sub-agents, and ignores Escape


class DialogPatterns(Section):
    """Signs of a dialog, and where its text is."""

    title: Pattern = _NEVER
    closing: Pattern = _NEVER  # the last lines of the screen
    option: Pattern  # the selected choice, on a screen with no input box
    choice_row: Pattern = _NEVER  # a row of choices side by side, which are its first group
    selected_in_row: Pattern = _NEVER  # in that row with its escapes; the choice is its first group
    escape_choice: Pattern = _NEVER  # a choice that is a text field, and that Escape takes empty
    over_box: Pattern = _NEVER  # the line above the box, when a dialog leaves the box in view
    top: Pattern | None = None  # the line above its text; by default, a blank one
    noise: Pattern = _NEVER  # a line of its text that is left out of reports


class SubagentPatterns(Section):
    """The list of sub-agents under the box, which the arrow keys enter and leave."""

    running: Pattern  # a running sub-agent's row; the group `age` is like "1m 8s"
    selected: Pattern
    stop_hint: Pattern  # the first line under the box, while `stop_key` would stop that row
    stop_key: str


class ConversationPatterns(Section):
    """The conversation above the box."""

    echo: Pattern  # starts a message that was typed in
    tool: Pattern  # shows a tool call
    running: Pattern = _NEVER  # among its last lines, shows a tool that has not ended
    error: Pattern = _NEVER  # starts the notice of a turn that died on an error
    notice: Pattern = _NEVER  # starts any other notice, which counts as an error if it ends a turn
    went_on: Pattern = _NEVER  # shows that an error above it is over
    volatile: Pattern = _NEVER  # changes without being new work


class LaunchOptions(Section):
    """What `fleetward run` adds to switch telemetry and our hooks on.

    `{endpoint}` is our OTLP address, and `{files}` the folder that `files` are written to. In
    those, `{hook}` is the shell command of our hook, as a JSON string.
    """

    environment: dict[str, str] = Field(default_factory=dict)
    arguments: tuple[tuple[str, ...], ...] = ()
    files: dict[str, str] = Field(default_factory=dict)  # by their names in that folder


class ResumeOptions(Section):
    """How to restart the client. The patterns match whole options, and so never a prompt."""

    arguments: tuple[str, ...]  # `{conversation}` is the id
    switches: Pattern = _NEVER  # take no value
    valued: Pattern = _NEVER
    lists: Pattern = _NEVER  # take every word up to the next option
    dropped: Pattern = _NEVER  # those of the above that carry a prompt or choose a conversation
    refused: Pattern = _NEVER  # options or sub-commands with which it is not to be started again
    keeps_words: bool = False  # a word that is no option is a file to open, and not a prompt
    requires: tuple[str, ...] = ()


class HeadlessOptions(ResumeOptions):
    """How `exec` resumes the client. `arguments` go last, and `{message}` is what it is told.

    `switches`, `valued` and `dropped` add to those of `[resume]`, and `refused` replaces its own.
    """

    needs_kill: bool = False  # on SIGTERM, it would take an unanswered prompt out of its history


class SuperviseOptions(Section):
    """The arguments and files that set the client up as the supervisor agent.

    `{prompt}` is that agent's instructions, and `{server}` the command of our MCP server.
    """

    arguments: tuple[str, ...] = ()
    files: dict[str, str] = Field(default_factory=dict)  # by their names in its own folder


class Profile(Section):
    """How one client is recognised, read, started and resumed."""

    name: str
    program: Pattern  # the executable, or the script or module that an interpreter runs
    pane_command: Pattern  # what tmux may call it
    farewell: Pattern  # left on the screen by a clean exit
    headless: Pattern = _NEVER  # the option or sub-command with which it does one task and exits
    interrupt_key: str = "Escape"  # as tmux names it
    restores_prompt: bool = False  # Escape puts an unanswered prompt back in the box
    compact_command: str | None = None  # typed at the prompt, it compacts the context
    box: BoxPatterns
    busy: BusyPatterns
    dialog: DialogPatterns
    transcript: ConversationPatterns
    safe: SafetyPatterns = SafetyPatterns()
    subagents: SubagentPatterns | None = None
    launch: LaunchOptions = LaunchOptions()
    resume: ResumeOptions | None = None
    resume_headless: HeadlessOptions | None = None
    supervise: SuperviseOptions | None = None


class PlainProfile(Profile):
    """The profile of a program in `sources.programs`. It counts as working, and gets no keys."""


@cache
def plain_profile(name: str) -> Profile:
    return PlainProfile(
        name=name,
        program=_NEVER,
        pane_command=_NEVER,
        farewell=_NEVER,
        box=BoxPatterns(top=_NEVER, prompt=_NEVER, bottom=_NEVER, footer_lines=0),
        busy=BusyPatterns(status=_NEVER, status_lines=0),
        dialog=DialogPatterns(option=_NEVER),
        transcript=ConversationPatterns(echo=_NEVER, tool=_ALWAYS),
    )


def load_profile(file: Path) -> Profile:
    try:
        return Profile.model_validate(tomllib.loads(read_text(file)))
    except tomllib.TOMLDecodeError as error:
        raise FleetwardError(f"{file} is not valid TOML: {error}") from error
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, one['loc']))}: {one['msg']}" for one in error.errors())
        raise FleetwardError(f"{file} is not a screen profile: {'; '.join(faults)}") from error


def profile_of_program(program: str, profiles: Sequence[Profile]) -> Profile | None:
    return next((profile for profile in profiles if profile.program.search(program)), None)
