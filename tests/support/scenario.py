"""Builds an instance's events step by step, so that a test reads like the scenario it checks."""

from itertools import count

from fleetward_analytics.frames import events_frame
from fleetward_collector.clients.claude.conventions import CONVENTIONS
from fleetward_collector.dialects import turns
from fleetward_collector.fingerprints import fingerprints
from fleetward_core.events import EventKind, Origin, Phase, TelemetryEvent
from fleetward_core.settings import Settings
from fleetward_models.forests.shipped import shipped_model
from fleetward_models.replay.history import History
from fleetward_models.replay.incidents import replay

START = 1_800_000_000.0
_HEARTBEAT_S = 30
_ids = count(1)


class Scenario:
    def __init__(self, instance="agent", origin=Origin.BOUND, start=0, **shared):
        self.instance, self.origin, self._shared = instance, origin, shared
        self.now = START + start
        self.events = []
        self._run = {}
        self._reading = None
        self._read_at = START

    def add(self, kind, origin=None, **fields):
        fields.setdefault("occurred_at", self.now)
        if origin != Origin.PANE:
            fields = self._run | fields
        self.events.append(
            TelemetryEvent(
                id=next(_ids),
                instance=self.instance,
                kind=kind,
                origin=origin or self.origin,
                received_at=self.now,
                **self._shared | fields,
            )
        )
        return self

    def in_run(self, run, parent=None):
        """The events that follow are this run's, except the pane's."""
        self._run = {"run": run, "parent_run": parent}
        return self

    def wait(self, seconds):
        """Advances the clock. If the story has a pane, its readings continue meanwhile."""
        until = self.now + seconds
        while self._reading and self._read_at + _HEARTBEAT_S <= until:
            self.now = self._read_at + _HEARTBEAT_S
            self.pane(**self._reading)
        self.now = until
        return self

    def pane(self, name, **fields):
        self._reading, self._read_at = {"name": name, **fields}, self.now
        return self.add(EventKind.ACTIVITY, Origin.PANE, **self._reading)

    def prompt(self):
        return self.add(EventKind.PROMPT, phase=Phase.MODEL)

    def call(self, command, result=None, ok=True, after=2, tokens=100):
        started_at = self.now
        self.wait(after)
        self.add(
            EventKind.MODEL_CALL,
            started_at=started_at,
            phase=Phase.TOOL,
            ok=True,
            name="a-model",
            input_tokens=tokens and 1000,
            output_tokens=tokens,
            cost_usd=0.01,
        )
        prints = fingerprints("bash", {"command": command}, result, failed=ok is False)
        return self.add(EventKind.TOOL_CALL, name="bash", phase=Phase.MODEL, ok=ok, **prints)

    def work(self, calls=3, **options):
        for _ in range(calls):
            word = "".join(chr(97 + int(digit)) for digit in str(next(_ids)))
            self.call(f"cat {word}.py", f"the text of {word}.py", **options)
        return self

    def repeat(self, times, command="ls", result="the same listing", **options):
        for _ in range(times):
            self.call(command, result, **options)
        return self

    def start(self, tool, arguments=None, **fields):
        """A call's start, as a transcript has it: before any permission is asked for."""
        started = CONVENTIONS.tool_started(tool, arguments or {})
        return self.wait(1).add(EventKind.TOOL_STARTED, **started | fields)

    def say(self, answer):
        return self.wait(5).add(**turns.ended(answer), ok=True)

    def sent_back(self, times, answer="The task is done.", rest=1):
        for _ in range(times):
            self.say(answer).wait(rest).add(EventKind.CONTINUED, phase=Phase.MODEL)
        return self

    def every(self, seconds, times, kind):
        for _ in range(times):
            self.wait(seconds).add(kind, Origin.PANE)
        return self

    def end(self, **fields):
        return self.add(EventKind.TURN_ENDED, phase=Phase.ENDED, **fields)

    def incidents(self, settings=None):
        return incidents_of([self], settings)

    def kinds(self, settings=None):
        return [incident.kind for incident in self.incidents(settings)]


def in_pane(**options):
    return Scenario(**options).pane("working").prompt()


def history_of(scenarios):
    events = events_frame([event for scenario in scenarios for event in scenario.events])
    return History(events, {scenario.instance: scenario.now for scenario in scenarios})


def incidents_of(scenarios, settings=None):
    return replay(history_of(scenarios), settings or Settings(), shipped_model())
