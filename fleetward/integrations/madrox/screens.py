"""Reports the activity of a Madrox agent with no local pane, from screens that Madrox serves."""

from collections import Counter
from dataclasses import replace

from fleetward.integrations.madrox.records import MadroxInstance
from fleetward_collector.clients import profile_named
from fleetward_collector.panes.conditions import PaneCondition
from fleetward_collector.panes.new_output import OutputDiffer
from fleetward_collector.panes.tracker import HEARTBEAT_S, PaneReport
from fleetward_core.events import EventKind
from fleetward_core.vocabulary import AT_REST, MID_TURN, Activity
from fleetward_terminal.screen import ScreenReading

_RUNNING_TOOL_LINES = 3
_LAUNCH_S = 20  # a new pane shows a shell until Madrox has started the CLI
_AT_SHELL = PaneCondition(Activity.EXITED, "its pane shows a shell, and no CLI", clean_exit=False)


class RemoteScreen:
    """Compares one agent's successive screens, as PaneTracker does for a local pane."""

    def __init__(self, agent: MadroxInstance) -> None:
        self._agent = agent
        profile = profile_named(agent.client)
        self._patterns = profile.transcript if profile else None
        self._differ = OutputDiffer(self._patterns) if self._patterns else None
        self._has_history = False
        self._shell_since: float | None = None
        self._condition: PaneCondition | None = None
        self._reported_at: float | None = None

    def report(self, reading: ScreenReading, now: float) -> PaneReport | None:
        was_working = self._condition is not None and self._condition.activity in MID_TURN
        has_ended = was_working and reading.safe_to_type and reading.detail is None
        question = self._differ.question(reading) if has_ended and self._differ else None
        condition = PaneCondition(
            reading.activity, reading.detail, reading.provider_status, self._shows_tool(reading)
        )
        if reading.activity == Activity.EXITED:
            self._shell_since = self._shell_since or now
            has_failed = now - self._shell_since >= _LAUNCH_S
            condition = _AT_SHELL if has_failed else PaneCondition(Activity.UNKNOWN)
        else:
            self._shell_since = None
        sizes = self._read_new_output(reading)
        is_due = now - (self._reported_at or 0) >= HEARTBEAT_S
        if condition == self._condition and not sizes and not is_due:
            return None
        return self._report(condition, now, sizes, question)

    def ending(self, state: str | None, now: float) -> PaneReport:
        has_failed = state in ("error", "timeout")
        detail = f"Madrox gives its state as {state}" if has_failed else None
        ended = PaneCondition(Activity.EXITED, detail, clean_exit=not has_failed)
        return replace(self._report(ended, now, Counter(), None), is_last=True)

    def _shows_tool(self, reading: ScreenReading) -> bool:
        if self._patterns is None or reading.activity not in MID_TURN:
            return False
        last_lines = [line for line in reading.transcript if line][-_RUNNING_TOOL_LINES:]
        return any(map(self._patterns.running.search, last_lines))

    def _read_new_output(self, reading: ScreenReading) -> Counter[EventKind]:
        if self._differ is None or reading.activity not in (*MID_TURN, *AT_REST):
            return Counter()
        sizes = self._differ.take(reading)
        if reading.activity not in MID_TURN:
            self._differ.forget()
            self._differ.take(reading)
        is_new, self._has_history = self._has_history, True  # the first screen is history
        return sizes if is_new else Counter()

    def _report(
        self, condition: PaneCondition, now: float, sizes: Counter[EventKind], question: str | None
    ) -> PaneReport:
        agent, since = self._agent, min(self._reported_at or now, now)
        self._condition, self._reported_at = condition, now
        return PaneReport(
            instance=agent.instance,
            client=agent.client,
            folder="madrox",
            condition=condition,
            since=since,
            at=now,
            new_output=dict.fromkeys(sizes, now),
            sizes=sizes,
            question=question,
            usage=None,
        )
