"""Plays scenarios to the real supervisor and store, tick by tick, with fake panes."""

from dataclasses import replace

from fleetward_core.records import Batch
from fleetward_core.settings import ActSettings, Settings
from fleetward_core.vocabulary import Action, DecisionStatus, Mode
from fleetward_models.forests.shipped import shipped_model
from fleetward_store.journal import Journal
from fleetward_store.writer import Writer
from fleetward_supervisor.actuators.base import Capabilities, Delivery
from fleetward_supervisor.loop import Supervisor
from tests.support import Clock
from tests.support.scenario import START

OPEN = Capabilities(has_pane=True, safe_now=frozenset(Action), can_resume=True, can_be_helped=True)


class SupervisorHarness:
    def __init__(self, database, *scenarios, plugins=lambda actuator: (), **settings):
        """Settings of [act] are given like the others. Long stories take a longer `tick_s`."""
        self.scenarios, self.scenario, self.journal = scenarios, scenarios[0], Journal(database)
        self.messages, self.notices, self.spans = [], [], []
        self.status, self._capabilities = DecisionStatus.CONFIRMED, OPEN
        self.agent_is_on_duty = self.is_losing_telemetry = False
        self.clock, self._played = Clock(START), set()
        self._database, self._writer = database, Writer(database)
        act = {name: settings.pop(name) for name in ActSettings.model_fields if name in settings}
        self._settings = Settings(**{"mode": Mode.AUTO, "act": act} | settings)
        self._plugins = plugins
        self.restart()

    def restart(self):
        self.supervisor = Supervisor(
            self._database,
            self._writer,
            self._settings,
            self.clock,
            model=shipped_model,
            actuator=self,
            notify=self.notices.append,
            export=lambda batch: self.spans.extend(batch.spans),
            has_agent=lambda: self.agent_is_on_duty,
            plugins=self._plugins(self),
            is_losing_telemetry=lambda: self.is_losing_telemetry,
        )

    def limit(self, **capabilities):
        self._capabilities = replace(OPEN, **capabilities)

    def capabilities(self, instance):
        return (
            self._capabilities
            if any(s.instance == instance for s in self.scenarios)
            else Capabilities()
        )

    def carry_out(self, decision):
        self.messages.append(decision.message)
        return Delivery(self.status, "as the test has it")

    def play(self, settle=True):
        while self.clock.now + self._settings.tick_s <= min(
            scenario.now for scenario in self.scenarios
        ):
            self.clock.now += self._settings.tick_s
            events = (event for scenario in self.scenarios for event in scenario.events)
            due = [
                e for e in events if e.received_at <= self.clock.now and e.id not in self._played
            ]
            self._played.update(event.id for event in due)
            self._writer.write(Batch(events=due))
            self.supervisor.tick()
            if settle:
                self.supervisor.settle()
        return self

    def then(self, *_scenarios):
        return self.play()

    def play_until(self, condition, more, **options):
        while not condition():
            assert self.scenario.now < START + 7200, f"it never came to that: {self.steps()}"
            more()
            self.play(**options)

    def loop_until_decided(self, **options):
        known = len(self.steps())
        self.play_until(
            lambda: len(self.steps()) > known, lambda: self.scenario.repeat(1, after=5), **options
        )

    def decisions(self):
        return self.journal.decisions(self.journal.incidents())

    def steps(self):
        return [" ".join(filter(None, (d.action, d.status, d.guard))) for d in self.decisions()]

    def act_times(self):
        """In seconds from the start."""
        return [d.acted_at - START for d in self.decisions() if d.acted_at]

    def states(self):
        """Each instance's latest."""
        rows = self._database.select("states", "ORDER BY ended_at").to_pylist()
        return {row["instance"]: row["state"] for row in rows}

    def outcomes(self):
        return [incident.outcome for incident in self.journal.incidents()]
