"""Starts a private daemon and the agent, and waits until the agent is done or is given up on."""

import logging
import os
import shlex
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from threading import Event

from fleetward.daemon.job import Job
from fleetward.daemon.lifecycle import running
from fleetward.headless.account import account
from fleetward.headless.signals import SignalForwarder, die_by
from fleetward_collector.clients import profiles
from fleetward_core.checks import run_check
from fleetward_core.errors import FleetwardError
from fleetward_core.home import EXEC_HOME_VARIABLE, HOME_VARIABLE, Home
from fleetward_core.settings import Settings
from fleetward_core.settings.intake import ReceiveSettings, StoreSettings
from fleetward_core.vocabulary import IncidentKind, Mode
from fleetward_supervisor.notifications.notices import Notice
from fleetward_supervisor.until.goals import Goal
from fleetward_terminal.headless import HeadlessAgent
from fleetward_terminal.launch import (
    check_name,
    check_program,
    find_client,
    instrumented,
    with_loopback_unproxied,
)

GAVE_UP = 124  # as `timeout` has it

_POLL_S = 0.05
_DECIDED_WITHIN_S = 120  # of its exit, or of the end of its check

Say = Callable[[str], None]


def supervise(
    command: Sequence[str],
    name: str | None,
    mode: Mode | None,
    until: str | None,
    settings: Settings,
    inherited: Mapping[str, str],
    say: Say,
) -> int:
    """Returns the exit status. If a signal ended the agent, the same one ends this process."""
    job = _job(command, name, mode, until)
    signals = SignalForwarder(job.agent)
    logging.basicConfig(level=logging.ERROR, format="fleetward: %(message)s")
    with tempfile.TemporaryDirectory(prefix="fleetward-exec-") as folder:
        home, own = _private_home(Path(folder)), _private_settings(settings, job.agent.instance)
        with running(home, own, job=job) as daemon:
            command, environment = instrumented(
                home, daemon.port, command, job.agent.instance, profiles(), inherited
            )
            environment = with_loopback_unproxied(environment) | {EXEC_HOME_VARIABLE: folder}
            if not signals.ending:
                job.agent.start(command, environment)
            status = _wait(job, home, own, signals, say)
        for line in account(home.database):
            say(line)
    if status is None:
        say(f"gave up on {job.agent.instance}")
        return GAVE_UP
    return die_by(-status) if status < 0 else status


def _job(command: Sequence[str], name: str | None, mode: Mode | None, until: str | None) -> Job:
    check_program(command[0], Path.cwd())
    position, profile = find_client(command, profiles())
    has_terminal = os.isatty(0) and os.isatty(1)
    options = (word.partition("=")[0] for word in command[position + 1 :])
    if profile and has_terminal and not any(map(profile.headless.fullmatch, options)):
        raise FleetwardError(
            f"this would start {profile.name} interactively, and `exec` is for headless agents; "
            "add its option for that, or use `fleetward run`"
        )
    name = check_name(name or f"{profile.name if profile else 'agent'}-{os.getpid()}")
    goal = Goal(until, str(Path.cwd()), time.time()) if until else None
    return Job(HeadlessAgent(name, profile), mode, goal)


def _private_home(folder: Path) -> Home:
    """It shares the user's models and prices, which the daemon only reads."""
    private, users = Home(folder), Home.locate()
    private.models.symlink_to(users.models)
    private.prices.symlink_to(users.prices)
    return private


def _private_settings(user: Settings, instance: str) -> Settings:
    """Keeps the user's limits and notices, and leaves out what belongs to the fleet's daemon."""
    # With no screen, an answer shows no sign of life until it is whole.
    silent_s = min(user.detect_for(instance).stuck_s, user.detect.ceiling_s)
    return Settings(
        mode=Mode.AUTO,
        port=0,
        grpc_port=0,
        dashboard=False,
        tmux=False,
        tick_s=user.tick_s,
        pane_poll_s=user.pane_poll_s,
        receive=ReceiveSettings(
            forward_to=user.receive.forward_to,
            forward_headers=user.receive.forward_headers,
            forward_redacted=user.receive.forward_redacted,
        ),
        store=StoreSettings(content=user.store.content),
        sources=user.sources.model_copy(update={"discover": False}),
        detect=user.detect.model_copy(update={"stuck_in_pane_s": silent_s}),
        act=user.act,
        notify=user.notify,
        instances=user.instances,
    )


def _wait(
    job: Job, home: Home, settings: Settings, signals: SignalForwarder, say: Say
) -> int | None:
    """Returns the agent's last exit status, or None if it was given up on."""
    agent, running_at, read = job.agent, time.monotonic(), 0
    while True:
        time.sleep(_POLL_S)
        notices = job.notices[read:]
        read += len(notices)
        _tell(notices, agent, home, say)
        if signals.ending and agent.process is None:
            return -signals.ending
        status = agent.status(close=job.goal is None)
        if status is None:
            running_at = time.monotonic()
        elif signals.ending and (agent.was_ended or (job.goal and status == 0)):
            return -signals.ending  # its work is not done, whatever its status
        elif agent.was_ended:
            return None
        elif status or job.goal is None or job.has_passed:
            if agent.status(close=True) is not None:
                return status
        else:
            escalated = {notice.kind for notice in notices if notice.type == "escalation"}
            if IncidentKind.UNFINISHED in escalated:
                agent.is_closed = True
                return None
            check_s = settings.act.until_timeout_s if job.checked_at > running_at else 0
            waited_s = time.monotonic() - running_at - check_s
            is_final = IncidentKind.NEEDS_INPUT in escalated or waited_s > _DECIDED_WITHIN_S
            if (is_final or not agent.can_resume) and agent.status(close=True) is not None:
                return _last_check(job, job.goal, settings, signals, say)


def _tell(notices: Sequence[Notice], agent: HeadlessAgent, home: Home, say: Say) -> None:
    """Prints what cannot wait for the account, as the agent may never end without a person."""
    for notice in notices:
        if notice.type == "proposal":
            say(f"{notice.text}, with {HOME_VARIABLE}={shlex.quote(str(home.path))}")
        elif notice.type == "escalation" and agent.is_running:
            say(notice.text)


def _last_check(
    job: Job, goal: Goal, settings: Settings, signals: SignalForwarder, say: Say
) -> int | None:
    """The check has the last word on an agent that cannot be sent on."""
    environment, stopping = job.environment(job.agent.instance), Event()
    job.goal, limit_s = None, settings.act.until_timeout_s
    with ThreadPoolExecutor(1) as pool:
        check = pool.submit(
            run_check, goal.command, Path(goal.folder), environment, limit_s, stopping
        )
        while not wait([check], _POLL_S).done:
            if signals.ending:
                stopping.set()
    if signals.ending:
        return -signals.ending
    if failure := check.result():
        say(f"its check {failure}, and it cannot be sent on")
    return None if failure else 0
