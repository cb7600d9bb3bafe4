"""A state machine drives the real supervisor and store, and checks its promises at every step.

To explore further than the seeded run does, set EXPLORE_RUNS to a number of random runs.
"""

import os
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from unittest.mock import patch

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from fleetward_core.errors import FleetwardError
from fleetward_core.events import EventKind
from fleetward_core.records import Batch
from fleetward_core.settings import Settings
from fleetward_core.vocabulary import DecisionStatus, Mode, State
from fleetward_models.forests.shipped import shipped_model
from fleetward_store.database import Database
from fleetward_store.journal import Journal
from fleetward_store.writer import Writer
from fleetward_supervisor.actuators.base import Capabilities, Delivery
from fleetward_supervisor.ledger import Ledger
from fleetward_supervisor.loop import Supervisor
from tests.support import Clock
from tests.support.scenario import START, in_pane
from tests.support.supervisor_harness import OPEN

TICK_S, BUDGET, HOURLY_CAP = 20, 2, 5
DETECTED_TICKS, HANDLED_TICKS = 4, 7  # without a blind time between them
NAMES = ("first", "second", "handled")  # the last has a handler, which knows a command by its id
LIMITS = {
    "tick_s": TICK_S,
    "detect": {
        **dict.fromkeys(("stuck_in_pane_s", "stuck_s", "patience_s", "ceiling_s"), 45),
        "anomaly_hold_s": 86_400,  # these agents' pace is arbitrary, and can look like a slow-down
    },
    "act": {
        "budget": BUDGET,
        "hourly_cap": HOURLY_CAP,
        "refill_s": 86_400,
        "cool_down_s": 20,
        "defer_s": 40,
        "ladders": {"stuck": ["interrupt*9"], "loop": ["interrupt*9"]},
    },
}
EXPLORE_RUNS = int(os.environ.get("EXPLORE_RUNS", "0"))

names, modes = st.sampled_from(NAMES), st.sampled_from([Mode.AUTO, Mode.APPROVE, Mode.OBSERVE])
faults = st.sampled_from(["loop", "hang", "dialog"])


class FullDiskError(OSError):
    pass


@dataclass
class Fault:
    kind: str
    since: float
    is_curable: bool
    watched_ticks: int = 0
    is_known: bool = False  # it has had an incident
    is_handled: bool = False  # it was acted on or told of


class Agent:
    def __init__(self, name):
        self.scenario, self.fault, self.delivered = in_pane(instance=name).work(1), None, 0

    def fall(self, kind, is_curable):
        """A person ends any fault that it has, and it goes into this one with no work between."""
        scenario = self.scenario
        self.fault = Fault(kind, scenario.now, is_curable)
        scenario.wait(0.1).pane("at_prompt").wait(0.1).pane("working").prompt()
        if kind == "dialog":
            scenario.wait(0.1).pane("dialog", detail=f"Run step {len(scenario.events)}?")

    def recover(self):
        self.fault = None
        self.scenario.wait(0.1).pane("working").work(1, after=0.1)

    def take_interrupt(self):
        self.scenario.wait(0.1).add(EventKind.NUDGE)
        if self.fault and self.fault.is_curable:
            self.recover()

    def live_until(self, now):
        scenario = self.scenario
        if self.fault is None:
            scenario.wait(max(0, now - scenario.now - 3)).work(1, after=min(2, now - scenario.now))
        elif self.fault.kind == "loop":
            scenario.repeat(6, after=(now - scenario.now) / 7)
        scenario.wait(now - scenario.now)


class Fleet(RuleBasedStateMachine):
    @initialize(mode=modes, first_faults=st.tuples(faults, faults, faults))
    def start(self, mode, first_faults):
        self.clock, self.agents = Clock(START + 5), {name: Agent(name) for name in NAMES}
        self.settings = Settings(mode=mode, **LIMITS)
        self.paused, self.own_modes, self.approved = set(), {}, set()
        self.sends, self.broken, self.states = {}, set(), {}
        self.is_full = self.refuses_intents = False
        self.while_saving, self.lives = None, 0
        self.database = self.stack.enter_context(Database(None))
        self.journal, self.writer = Journal(self.database), Writer(self.database)
        self.sabotage_store()
        self.boot()
        for agent, kind in zip(self.agents.values(), first_faults, strict=True):
            agent.fall(kind, is_curable=False)
        self.tick()

    def __init__(self):
        super().__init__()
        self.stack = ExitStack()

    def teardown(self):
        self.stack.close()

    # What happens

    @rule(ticks=st.sampled_from([2, 4, HANDLED_TICKS]))
    def time_passes(self, ticks):
        for _ in range(ticks):
            self.tick()

    @rule(name=names, kind=faults, is_curable=st.booleans())
    def agent_fails(self, name, kind, is_curable):
        self.agents[name].fall(kind, is_curable)
        self.tick()

    @rule(name=names)
    def agent_recovers(self, name):
        self.agents[name].recover()
        self.tick()

    @rule(name=st.none() | names, while_saving=st.booleans())
    def person_pauses_or_resumes(self, name, while_saving):
        def steer():
            pauses = name not in self.paused
            self.supervisor.overrides.set_paused(name, pauses)
            self.paused = self.paused ^ {name}

        self.steer(steer, while_saving)

    @rule(name=st.none() | names, mode=modes, while_saving=st.booleans())
    def person_sets_mode(self, name, mode, while_saving):
        def steer():
            self.supervisor.overrides.set_mode(name, mode)
            self.own_modes[name] = mode

        self.steer(steer, while_saving)

    @precondition(lambda self: self.decisions(DecisionStatus.PROPOSED))
    @rule(approves=st.sampled_from([True, True, False]))
    def person_answers(self, approves):
        proposal = self.decisions(DecisionStatus.PROPOSED)[0]
        with suppress(FleetwardError):  # it may have expired in a tick that was not stored
            self.supervisor.answer(proposal.incident_id, approves)
            self.approved |= {proposal.id} if approves else set()

    @rule(name=names, then=st.sampled_from(["pause", "observe", "recover", "nothing"]))
    def an_intent_cannot_be_saved(self, name, then):
        self.agents[name].fall("loop", is_curable=False)
        self.supervisor.overrides.set_mode(name, Mode.AUTO)
        self.own_modes[name], self.refuses_intents = Mode.AUTO, True
        self.time_passes(2)
        self.refuses_intents = False
        if then == "pause":
            self.person_pauses_or_resumes(name, while_saving=False)
        elif then == "observe":
            self.person_sets_mode(name, Mode.OBSERVE, while_saving=False)
        elif then == "recover":
            self.agent_recovers(name)

    @rule(ticks=st.sampled_from([4, 1]), loses_calls=st.booleans())
    def disk_is_full(self, ticks, loses_calls):
        self.is_full = True
        self.time_passes(ticks)
        self.is_full = False
        for agent in self.agents.values():
            events, calls = agent.scenario.events, (EventKind.MODEL_CALL, EventKind.TOOL_CALL)
            events[agent.delivered :] = [
                event
                for event in events[agent.delivered :]
                if not (loses_calls and event.kind in calls)
            ]

    @rule()
    def daemon_stalls(self):
        self.go_blind(200)
        self.tick()

    @rule(down_s=st.sampled_from([0, 200]), in_mid_action=st.booleans())
    def daemon_restarts(self, down_s, in_mid_action):
        if in_mid_action:
            self.tick(stores_results=False)
        self.go_blind(down_s)
        self.boot()
        self.tick()

    # What is promised

    @invariant()
    def promises_are_kept(self):
        assert not self.broken

    def check_action(self, decision):
        name, is_again = decision.instance, decision.id in self.sends
        mode = self.own_modes.get(name) or self.own_modes.get(None) or self.settings.mode
        is_twice = is_again and (not decision.command or self.sends[decision.id][1] == self.lives)
        self.sends[decision.id] = name, self.lives, self.clock.now
        this_hour = sum(self.clock.now - at < 3600 for *_, at in self.sends.values())
        self.check(
            {
                "acted while paused": self.paused & {None, name},
                "acted while observing": Mode.OBSERVE in (mode, self.own_modes.get(None)),
                "acted without approval": mode == Mode.APPROVE and decision.id not in self.approved,
                "acted for a closed incident": self.journal.incident(decision.incident_id).outcome,
                "acted twice": is_twice,
                "acted past the budget": Counter(n for n, *_ in self.sends.values())[name] > BUDGET,
                "acted past the hourly cap": this_hour > HOURLY_CAP,
                "acted on a healthy agent": not (is_again or self.agents[name].fault),
            }
        )

    def check_tick(self, faults_before):
        # One that is closed from its start records an earlier loop, which no tick saw.
        incidents = [i for i in self.journal.incidents() if i.closed_at != i.detected_at]
        for name, fault in faults_before.items():
            if fault is None:
                continue
            own = {i.id for i in incidents if i.instance == name and i.detected_at > fault.since}
            fault.watched_ticks += 1
            fault.is_known |= bool(own) or fault.watched_ticks > DETECTED_TICKS
            expired = [d for d in self.decisions(DecisionStatus.EXPIRED) if d.incident_id in own]
            self.check(
                {
                    "showed an agent in trouble as healthy": fault.is_known
                    and self.states[name] in (State.HEALTHY, State.ACTIVE),
                    "dropped a step while its trouble lasted": expired,
                    "neither acted on nor told of a lasting fault": not fault.is_handled
                    and fault.watched_ticks >= HANDLED_TICKS,
                }
            )

    def check(self, promises):
        self.broken |= {promise for promise, is_broken in promises.items() if is_broken}

    # The supervisor's surroundings

    def capabilities(self, instance):
        if instance == "handled":
            return Capabilities(commands=frozenset({"interrupt"}))
        fault = self.agents[instance].fault
        return replace(OPEN, safe_now=frozenset()) if fault and fault.kind == "dialog" else OPEN

    def carry_out(self, decision):
        agent, is_new = self.agents[decision.instance], decision.id not in self.sends
        self.check_action(decision)
        if is_new:
            self.note_handled(decision.instance)
            agent.take_interrupt()
        return Delivery(DecisionStatus.CONFIRMED, "it took the interrupt")

    def notify(self, notice):
        if notice.type != "ended":
            self.note_handled(notice.instance)

    def note_handled(self, name):
        if fault := self.agents[name].fault:
            fault.is_handled = True

    def boot(self):
        self.lives += 1
        self.own_modes.pop(None, None)  # the fleet's mode does not outlive a daemon
        self.supervisor = Supervisor(
            self.database,
            self.writer,
            self.settings,
            self.clock,
            model=shipped_model,
            actuator=self,
            notify=self.notify,
            export=lambda batch: None,
        )

    def sabotage_store(self):
        transaction, save = self.database.transaction, Journal.save

        def transaction_unless_full():
            if self.is_full:
                raise FullDiskError
            return transaction()

        def watched_save(journal, incidents=(), decisions=(), states=(), **more):
            if self.refuses_intents and any(d.status == DecisionStatus.ACTING for d in decisions):
                raise FullDiskError
            save(journal, incidents, decisions, states, **more)
            self.states |= {interval.instance: interval.state for interval in states}

        def steered_save(ledger, now, states=()):
            changed = save_ledger(ledger, now, states)
            if states and (steer := self.while_saving):
                self.while_saving = None
                steer()
            return changed

        save_ledger = Ledger.save
        self.stack.enter_context(patch.object(Ledger, "save", steered_save))

        self.database.transaction = transaction_unless_full
        self.stack.enter_context(patch.object(Journal, "save", watched_save))

    def steer(self, steer, while_saving):
        """A person's command can come between a tick's guards and its actions."""
        if while_saving:
            self.while_saving = steer
        else:
            steer()
        self.tick()

    def go_blind(self, seconds):
        self.clock.now += seconds
        for agent in self.agents.values():
            if agent.fault:
                agent.fault.watched_ticks = 0

    def tick(self, stores_results=True):
        self.clock.now += TICK_S
        faults_before = {name: agent.fault for name, agent in self.agents.items()}
        for agent in self.agents.values():
            agent.live_until(self.clock.now)
        try:
            self.deliver_telemetry()
            self.supervisor.tick()
        except FullDiskError:
            self.go_blind(0)
        else:
            self.check_tick(faults_before)
        with suppress(FullDiskError), ExitStack() as dying:
            if not stores_results:
                dying.enter_context(patch.object(Journal, "save", side_effect=FullDiskError))
            self.supervisor.settle()

    def deliver_telemetry(self):
        if self.is_full:
            return
        agents, now = self.agents.values(), self.clock.now
        events = [event for agent in agents for event in agent.scenario.events[agent.delivered :]]
        self.writer.write(Batch(events=[replace(event, received_at=now) for event in events]))
        for agent in agents:
            agent.delivered = len(agent.scenario.events)

    def decisions(self, status):
        return [d for d in self.journal.decisions(self.journal.incidents()) if d.status == status]


TestFleet = Fleet.TestCase
TestFleet.settings = settings(
    max_examples=EXPLORE_RUNS or 9,
    stateful_step_count=14,
    derandomize=not EXPLORE_RUNS,
    database=None,
    deadline=None,
    phases=[Phase.generate],  # shrinking would take many minutes
    suppress_health_check=list(HealthCheck),
)


def test_a_held_step_outlasts_two_restarts():
    fleet = Fleet()
    with fleet.stack:
        fleet.start(Mode.AUTO, ("loop", "hang", "hang"))
        fleet.time_passes(4)
        fleet.agent_recovers("first")
        fleet.person_pauses_or_resumes("handled", while_saving=True)
        for _ in range(2):
            fleet.daemon_restarts(down_s=0, in_mid_action=False)
        assert fleet.decisions(DecisionStatus.HELD) and not fleet.broken
