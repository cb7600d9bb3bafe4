"""Tracks one instance's pane from poll to poll, and decides when to report its state."""

import secrets
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace

import psutil

from fleetward_collector.clients import LOCATORS
from fleetward_collector.panes.conditions import (
    DISMISSED,
    NEVER_RAN,
    PaneCondition,
    exit_by_closing,
    exit_by_screen,
    exit_by_status,
)
from fleetward_collector.panes.new_output import OutputDiffer
from fleetward_collector.transcripts.locator import CONVERSATION_ID, TranscriptLocator
from fleetward_core.events import EventKind
from fleetward_core.vocabulary import MID_TURN, Activity
from fleetward_terminal.capture import Capture
from fleetward_terminal.invocation import Invocation
from fleetward_terminal.processes import (
    AgentProcess,
    ProcessTable,
    ToolSampler,
    ToolState,
)
from fleetward_terminal.screen import ScreenReading, read_plain_output, read_screen
from fleetward_terminal.tmux import Pane, Tmux
from fleetward_terminal.usage import ResourceUsage, usage_of

HEARTBEAT_S = 30

_START_UP_S = 60
_READS_KEYS_S = 10  # by then, a client with a screen has taken over its terminal
_LAUNCH_S = 20  # for an orchestrator to start a CLI in the shell of a new pane
_USAGE_EVERY_S = 60
_RUNNING_TOOL_LINES = 3
_POLLS_PER_SAMPLE = 2
_POLLS_PER_OUTPUT_REPORT = 5  # a pane that never stops printing is reported this often


@dataclass(frozen=True)
class PaneReport:
    """A pane's condition, and the output that it has shown since the last report."""

    instance: str
    client: str | None
    folder: str | None
    condition: PaneCondition
    since: float  # the report before this one
    at: float
    new_output: dict[EventKind, float]
    sizes: Counter[EventKind]  # characters of new text
    question: str | None
    usage: ResourceUsage | None
    is_last: bool = False  # the instance is no longer watched


@dataclass(frozen=True)
class Question:
    """One appearance of a dialog, or of the prompt after a turn. The same text again is another."""

    id: str
    since: float
    reading: ScreenReading


class PaneTracker:
    """The state of one pane: its agent, its last screen and its unreported output."""

    def __init__(self, instance: str, tmux: Tmux, pane: Pane, poll_s: float) -> None:
        self.instance = instance
        self.tmux = tmux
        self.pane = pane
        self.agent: AgentProcess | None = None
        self.invocation: Invocation | None = None
        self.locator: TranscriptLocator | None = None
        self.headless_arguments: list[str] | None = None  # None unless the agent is headless
        self.reading: ScreenReading | None = None
        self.question: Question | None = None  # what a person could answer now
        self.conversation: str | None = None  # these six are set by the transcript follower
        self.has_transcript = False
        self.transcript_is_lost = False  # so a restart would lose the conversation
        self.turn_is_open = False  # by its transcript
        self.died_in_turn = False  # by its transcript
        self.subagents: dict[str, float] = {}  # when each running one started, by its run
        self.drawn_at = 0.0  # when its screen last changed
        self.reported_conversation: str | None = None  # from bound telemetry, for the follower
        self.is_dismissed = False  # we stopped it for good
        self._resumed: str | None = None
        self._poll_s = poll_s
        self._condition = PaneCondition(Activity.UNKNOWN)
        self._last_observed: PaneCondition | None = None
        self._screen = Capture("")
        self._unread = False
        self._width = 0
        self._differ: OutputDiffer | None = None
        self._sampler: ToolSampler | None = None
        self._tools = ToolState()
        self._unreported: dict[EventKind, float] = {}
        self._sizes = Counter[EventKind]()
        self._question: str | None = None
        self._usage: ResourceUsage | None = None
        self._usage_round = 0.0
        self._reported: PaneCondition | None = None
        self._reported_at: float | None = None
        self._output_reported_at = 0.0
        self._bare_since: float | None = None
        self._polled_at: float | None = None

    def adopt(self, agent: AgentProcess) -> None:
        self.agent, self._differ = agent, OutputDiffer(agent.profile.transcript)
        self.reading, self.question, self._sampler, self._width = None, None, None, 0
        self.invocation, self.headless_arguments = Invocation.of(agent), agent.headless_arguments()
        # Made now, as a short headless run may be gone by the transcript follower's next poll.
        self.locator = _locator_of(agent)
        # Keep the id from its arguments, as an agent that dies at start never reports one.
        arguments = self.invocation.arguments if self.invocation else []
        self._resumed = next((word for word in arguments if word == self.best_conversation), None)
        self.conversation = self.reported_conversation = None
        self.is_dismissed = self.turn_is_open = self.died_in_turn = self.has_transcript = False

    @property
    def best_conversation(self) -> str | None:
        reported = CONVERSATION_ID.fullmatch(self.reported_conversation or "")
        return self.conversation or (reported[0] if reported else self._resumed)

    @property
    def awaits_last_steps(self) -> bool:
        """Whether a headless agent has gone, and its transcript has yet to show how."""
        is_followed = self.headless_arguments is not None and self.has_transcript
        return is_followed and not (self.agent and self.agent.is_alive())

    @property
    def screen(self) -> str:
        """Its plain text, as at the last poll."""
        return "\n".join(self._screen.lines).strip("\n")

    def observe(self, pane: Pane, screen: str | None, table: ProcessTable, now: float) -> None:
        """`screen` is None if the pane has printed nothing since the last poll."""
        self.pane = pane
        if screen is not None:
            capture = Capture(screen, pane.title, pane.cursor)
            if capture != self._screen:
                self._screen, self._unread, self.drawn_at = capture, True, now
        if self.is_dismissed and not (self.agent and self.agent.is_alive()):
            self._update_condition(DISMISSED)
        elif pane.dead:
            self._update_condition(self._exit(self.agent))
        elif self.agent is None:
            self._update_condition(self._without_agent(table, now))
        elif self.agent.has_keyboard(pane.pid, table):
            self._update_condition(self._live_condition(self.agent, table, now))
            # All panes in one poll, so that the process table is read once.
            if now // _USAGE_EVERY_S != self._usage_round:
                self._usage, self._usage_round = usage_of(self.agent, table), now // _USAGE_EVERY_S
        elif self.agent.is_alive():
            self._update_condition(
                PaneCondition(Activity.UNKNOWN, "it is suspended or in the background")
            )
        else:
            self._update_condition(self._exit(self.agent))
        self._update_question(now)
        self._polled_at = now

    def report_closed(self, now: float) -> PaneReport | None:
        """The last report, for a pane that has closed."""
        closed = exit_by_closing(self._condition, self._was_in_turn(), self.pane.is_managed)
        self._condition = DISMISSED if self.is_dismissed else closed
        report = self.report(now)
        return report and replace(report, is_last=True)

    def report(self, now: float) -> PaneReport | None:
        has_output = (
            self._unreported
            and now - self._output_reported_at >= _POLLS_PER_OUTPUT_REPORT * self._poll_s
        )
        # An agent that exited cleanly gets no more heartbeats, so it is no longer assessed.
        quiet = self._condition.clean_exit or now - (self._reported_at or 0) < HEARTBEAT_S
        if self._condition == self._reported and not has_output and quiet:
            return None
        client = self.agent.profile.name if self.agent else None
        since = min(self._reported_at or now, now)
        new_output = (self._unreported, self._sizes, self._question)
        folder = self.pane.place.rpartition("/")[2]
        report = PaneReport(
            self.instance, client, folder, self._condition, since, now, *new_output, self._usage
        )
        self._sizes, self._question, self._usage = Counter(), None, None
        if self._unreported:
            self._output_reported_at = now
        self._reported, self._reported_at, self._unreported = self._condition, now, {}
        return report

    def _update_condition(self, condition: PaneCondition) -> None:
        """Accepts `unknown` and `exited` only on a second reading, as a frame may be half drawn."""
        needs_confirming = condition.activity in (Activity.UNKNOWN, Activity.EXITED)
        if not needs_confirming or condition == self._last_observed:
            self._condition = condition
        self._last_observed = condition

    def _update_question(self, now: float) -> None:
        reading, last = self.reading, self.question
        if self._condition.activity not in (Activity.DIALOG, Activity.AT_PROMPT):
            self.question = None
        elif reading and reading.activity != Activity.UNKNOWN:  # which may be a half-drawn frame
            if reading.asks is None:
                self.question = None
            elif last is None or last.reading.asks != reading.asks:
                # The letter tells it from an incident's number.
                self.question = Question(f"q{secrets.token_hex(3)}", now, reading)

    def _was_in_turn(self) -> bool:
        """A headless agent looks busy to its end, so only its transcript can tell."""
        if self.headless_arguments is not None:
            return bool(self.died_in_turn) or self.has_transcript
        return self._condition.activity in MID_TURN

    def _without_agent(self, table: ProcessTable, now: float) -> PaneCondition:
        """An orchestrator's pane may hold a CLI that we do not know, but never a bare shell."""
        is_bare = self.pane.is_managed and len(list(table.tree(self.pane.pid))) == 1
        self._bare_since = (self._bare_since or now) if is_bare else None
        has_failed = now - (self._bare_since or now) >= _LAUNCH_S
        return NEVER_RAN if has_failed else PaneCondition(Activity.UNKNOWN)

    def _exit(self, agent: AgentProcess | None) -> PaneCondition:
        is_headless = self.headless_arguments is not None
        if self.awaits_last_steps:
            return self._condition
        if self.pane.dead or agent is None:
            return exit_by_status(self.pane, is_headless and self._was_in_turn())
        if self._condition.activity == Activity.EXITED:
            return self._condition
        if self.pane.is_managed and not self._width:  # it never drew its prompt
            return NEVER_RAN
        return exit_by_screen(self._screen.lines, agent.profile, self._was_in_turn(), is_headless)

    def _live_condition(
        self, agent: AgentProcess, table: ProcessTable, now: float
    ) -> PaneCondition:
        self._infer_headless(agent, now)
        if self._unread or self.reading is None:
            read = read_screen if self.headless_arguments is None else read_plain_output
            self.reading, self._unread = read(self._screen, agent.profile), False
            self._read_new_output(self.reading, now)
            self._note_question(self.reading)
        reading = self.reading
        if reading.activity in MID_TURN:
            self._sample_tools(agent, table, now)
        elif reading.activity in (Activity.AT_PROMPT, Activity.DRAFTING):
            self._sampler, self._tools = None, ToolState()
        elif reading.activity == Activity.UNKNOWN and self._is_starting(agent, now):
            return PaneCondition(Activity.STARTING)
        last_lines = [line for line in reading.transcript if line][-_RUNNING_TOOL_LINES:]
        shows_tool = any(map(agent.profile.transcript.running.search, last_lines))
        shows_tool |= not reading.takes_keys  # a plain program gets the longer timeout of a tool
        return PaneCondition(
            reading.activity,
            reading.detail,
            reading.provider_status,
            self._tools.running or (shows_tool and reading.activity in MID_TURN),
            self._tools.waiting,
        )

    def _infer_headless(self, agent: AgentProcess, now: float) -> None:
        """Its arguments do not tell if its prompt is piped in, or it has overwritten them."""
        was_inferred = self.headless_arguments == []
        is_unread = self.reading and self.reading.activity == Activity.UNKNOWN and not self._width
        if was_inferred or (is_unread and now - agent.process.create_time() > _READS_KEYS_S):
            self.headless_arguments = None if agent.reads_keys() else []
            if was_inferred != (self.headless_arguments == []):
                self.reading, self._width = None, 0

    def _is_starting(self, agent: AgentProcess, now: float) -> bool:
        has_drawn_its_prompt = self._width > 0
        return not has_drawn_its_prompt and now - agent.process.create_time() < _START_UP_S

    def _read_new_output(self, reading: ScreenReading, now: float) -> None:
        if self._differ is None or reading.activity in (Activity.UNKNOWN, Activity.DIALOG):
            return
        kinds = self._differ.take(reading)
        # The first screen is history, and a resized one is the same text wrapped anew.
        if self.pane.width == self._width:
            self._unreported |= dict.fromkeys(kinds, now)
            self._sizes.update(kinds)
        self._width = self.pane.width
        if reading.activity not in MID_TURN:
            self._differ.forget()
            self._differ.take(reading)

    def _note_question(self, reading: ScreenReading) -> None:
        """Reads a turn's closing question from the screen, if there is no transcript to use."""
        ended = self._condition.activity in MID_TURN and reading.activity == Activity.AT_PROMPT
        if ended and self._differ and not self.has_transcript and reading.detail is None:
            self._question = self._differ.question(reading)

    def _sample_tools(self, agent: AgentProcess, table: ProcessTable, now: float) -> None:
        if self._sampler is None:
            # The turn began after the last poll; start times are only good to a second.
            self._sampler = ToolSampler(agent, self._polled_at and self._polled_at - 2)
        every_s = _POLLS_PER_SAMPLE * self._poll_s  # in rounds, like the usage
        if now // every_s != self._sampler.sampled_at // every_s:
            self._tools = self._sampler.sample(table, now)
            if self._tools.busy:
                self._unreported[EventKind.TOOL_BUSY] = now


def _locator_of(agent: AgentProcess) -> TranscriptLocator | None:
    with suppress(psutil.Error, OSError):  # the follower tries again, and reports why
        if locator := LOCATORS.get(agent.profile.name):
            return locator(agent.process)
    return None
