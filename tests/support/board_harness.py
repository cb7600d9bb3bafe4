"""Runs the real supervisor, board, file and store on an injected clock, with stand-in panes."""

import os
from functools import partial
from itertools import count

from fleetward_core.records import Batch
from fleetward_core.settings import Settings
from fleetward_core.vocabulary import DecisionStatus, Mode
from fleetward_models.forests.shipped import shipped_model
from fleetward_store.journal import Journal
from fleetward_store.writer import Writer
from fleetward_supervisor.actuators.base import Capabilities, Delivery
from fleetward_supervisor.loop import Supervisor
from fleetward_taskboard.live.board import LiveBoard
from fleetward_taskboard.live.operations import TaskOperations
from fleetward_taskboard.live.plugin import board_plugin, replace_agent
from fleetward_taskboard.live.task_store import TaskStore
from tests.support import Clock
from tests.support.project import statuses, tasks_in, write_tasks
from tests.support.scenario import START, Scenario
from tests.support.supervisor_harness import OPEN


class BoardHarness:
    def __init__(self, database, home, folder):
        self.folder, self.clock, self.journal = folder, Clock(START), Journal(database)
        self.agents, self.outsiders, self.spawned = {}, set(), []
        self.told, self.notices, self.status = [], [], DecisionStatus.CONFIRMED
        self._database, self._home, self._writer = database, home, Writer(database)
        self._touches = count(1)
        self.board = None

    def open(self, *entries, mode=Mode.AUTO, act=None, **board):
        self.write(*entries)
        board = {"project": self.folder, "clone": False} | board
        self._settings = Settings(mode=mode, tick_s=60, act=act or {}, board=board)
        return self.restart()

    def restart(self):
        self.close()
        task_store = TaskStore(self._home, self._settings.board, self._writer, self.clock)
        self.board = LiveBoard(task_store, self._settings, self, self)
        self.supervisor = Supervisor(
            self._database,
            self._writer,
            self._settings,
            self.clock,
            model=shipped_model,
            actuator=self,
            notify=lambda notice: self.notices.append(notice.text),
            export=lambda batch: None,
            plugins=[partial(board_plugin, self.board)],
        )
        self.operations = TaskOperations(self.board, self.supervisor.overrides.is_paused)
        return self

    def close(self):
        if self.board:
            self.board.task_store.close()

    def write(self, *entries):
        write_tasks(self.folder, *entries)
        self._age()

    def change(self, old, new):
        file = self.folder / "tasks.md"
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new, 1))
        self._age()

    def agent(self, name, activity="at_prompt"):
        self.agents[name] = scenario = Scenario(name, start=self.clock.now - START)
        return scenario.pane(activity)

    def tick(self, after_s=0, settle=True):
        self.clock.now += after_s
        for scenario in self.agents.values():
            scenario.wait(max(self.clock.now - scenario.now, 0))
            due = [event for event in scenario.events if event.received_at <= self.clock.now]
            del scenario.events[: len(due)]
            self._writer.write(Batch(events=due))
        self.supervisor.tick()
        if settle:
            self.supervisor.settle()
        return self

    def wait(self, *steps_s):
        """A tick now, and one after each step. A step over 195 s would be a blind time."""
        for step_s in (0, *steps_s):
            self.tick(step_s)
        return self

    def replace(self, name):
        return replace_agent(self.board, self.supervisor, name)

    def statuses(self):
        return statuses(self.folder)

    def task(self, name):
        return tasks_in(self.folder)[name]

    def steps(self):
        decisions = self.journal.decisions(self.journal.incidents())
        return [f"{d.ladder} {d.action} {d.status}" for d in decisions]

    def outcomes(self):
        return [(incident.kind, incident.outcome) for incident in self.journal.incidents()]

    def _age(self):
        """Backdates the file, as the board waits before it reads one that was just written."""
        os.utime(self.folder / "tasks.md", (0, next(self._touches)))

    def capabilities(self, instance):
        return OPEN if instance in self.agents else Capabilities()

    def carry_out(self, decision):
        self.told.append((decision.instance, decision.action, decision.message))
        return Delivery(self.status, "as the test has it")

    def folder_of(self, instance):
        return self.folder.parent if instance in self.outsiders else self.folder

    def can_clone(self, instance):
        return True

    def free_name(self, role, taken):
        return next(name for n in count(1) if (name := f"{role or 'agent'}-{n}") not in taken)

    def start(self, spawn_spec, name, project):
        self.spawned.append((name, spawn_spec.command or spawn_spec.clone_of))
        self.agent(name, "working")
        return lambda message: self.told.append((name, "greet", message))
