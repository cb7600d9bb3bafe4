"""Wires the daemon's parts together. They stop in the reverse of the order that they start in."""

import math
import socket
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from fleetward.api.importer import Importer
from fleetward.api.queries import Reports
from fleetward.api.routes import control
from fleetward.api.routes.handlers import HandlerDesk
from fleetward.api.routes.hosts import HostDesk
from fleetward.api.routes.mcp_tools import oversight_routes
from fleetward.api.routes.metrics import metrics_route
from fleetward.api.routes.stages import stages_route
from fleetward.api.routes.tasks import board_routes, open_board
from fleetward.api.routes.views import make_view, views_route
from fleetward.api.views.live import Live
from fleetward.api.views.source import Source
from fleetward.daemon import descriptors
from fleetward.daemon.agent import open_agent
from fleetward.daemon.background import Repeater
from fleetward.daemon.dashboard import Dashboard
from fleetward.daemon.federation import Ties
from fleetward.daemon.health import POLL_S, Health
from fleetward.daemon.intake import open_intake, start_listeners
from fleetward.daemon.sleep_inhibitor import Wakefulness
from fleetward.daemon.sources import open_sources
from fleetward_core.client import Row
from fleetward_core.events import Origin
from fleetward_core.home import Home
from fleetward_core.settings import Settings
from fleetward_models.forests.registry import ModelInUse, Shelf
from fleetward_supervisor.actuators.base import NoReach, Reach
from fleetward_supervisor.actuators.handlers import HandlerReach
from fleetward_supervisor.actuators.panes import PaneReach
from fleetward_supervisor.loop import Supervisor
from fleetward_supervisor.notifications.channels import Channel
from fleetward_supervisor.notifications.notifier import Notifier
from fleetward_terminal.relaunch import Relauncher


def start_parts(
    stack: ExitStack,
    home: Home,
    settings: Settings,
    listener: socket.socket,
    tmux_socket: Path | None,
    channels: list[Channel],
    dashboard: Dashboard | None,
    clock: Callable[[], float],
) -> int:
    """Returns the gRPC port."""
    intake = open_intake(stack, home, settings, clock)
    sources = open_sources(intake.ingest, home, settings, tmux_socket, clock)
    port = listener.getsockname()[1]
    reach: Reach = NoReach()
    if sources.tmux and sources.watcher:
        relauncher = Relauncher(sources.tmux, home)
        reach = PaneReach(sources.tmux, sources.watcher, relauncher, settings.act.helpers)
    desk = HandlerDesk(home, settings)
    reach = HandlerReach([*desk.takers, *sources.takers], reach)
    notifier = stack.enter_context(Notifier(channels))
    health = stack.enter_context(Health(home, clock, notifier.tell, settings.blind_after_s))
    model = ModelInUse(Shelf.of(home))
    board = open_board(stack, home, settings, intake.writer, sources, reach, port, clock)
    agent = open_agent(
        stack,
        home,
        settings.agent,
        port,
        intake=intake,
        sources=sources,
        tell=notifier.tell,
        clock=clock,
    )
    ties = Ties(stack, home, settings)
    supervisor = Supervisor(
        intake.database,
        intake.writer,
        settings,
        clock,
        model=model,
        reach=reach,
        tell=notifier.tell,
        export=lambda batch: intake.ingest.submit(batch, Origin.SUPERVISOR),
        commons=ties.commons,
        widen=ties.family.widen,
        has_agent=lambda: agent is not None and agent.is_on_duty(),
        board=board,
        is_losing_telemetry=lambda: bool(intake.writer.problems()),
    )
    wakefulness = Wakefulness(settings.act.keep_awake)
    stack.callback(wakefulness.hold, False)
    stack.callback(supervisor.steering.save)
    stack.callback(supervisor.settle)
    reports = Reports(intake.database, settings, clock, elsewhere=ties.family.children.instances)
    hosts = HostDesk(home, ties.family, supervisor, reports, notifier.tell)
    sharing = ties.chores(reports, supervisor.steering, port)
    live = Live(
        supervisor.watch, sources.watcher, ties.family, reports, lambda: about(), health.gaps
    )
    source = Source(home, reports, model, live)

    def tick() -> None:
        with live.tick():
            supervisor.tick()
        wakefulness.hold(supervisor.fleet_is_at_work)

    # `live.problems` notices a stuck tick, and sooner.
    ticking = Repeater("decision loop", settings.tick_s, tick, stalled_s=math.inf)
    saving = Repeater("steering saver", settings.tick_s, supervisor.steering.save)
    chores = [*intake.chores, *sources.chores, *sharing, saving]
    if agent:
        chores.append(
            Repeater("keeper", settings.tick_s, lambda: agent.keep(supervisor.open_instances))
        )

    health.add("decision loop", lambda: [*ticking.problems(), *live.problems()])
    health.add("store", intake.writer.problems)
    health.add("instances", supervisor.problems)
    health.add("sources", sources.problems)
    health.add("task board", board.problems)
    health.add("file descriptors", descriptors.problems)
    health.add("instance limit", intake.ingest.problems)
    health.add("dialects", intake.ingest.mapping_problems)
    health.add("steering", supervisor.steering.problems)
    health.add("notices", notifier.problems)
    health.add("other hosts", ties.problems)
    if dashboard:
        health.add("dashboard", dashboard.problems)
    monitor = Repeater("health monitor", min(POLL_S, settings.tick_s), health.poll)
    for chore in (*chores, monitor):
        health.add(chore.name, chore.problems)
    for chore in (*chores, ticking, monitor):
        stack.enter_context(chore)

    def about() -> Row:
        return {
            "mode": supervisor.steering.fleet_mode,
            "paused": supervisor.steering.paused() + ties.family.children.paused(),
            "port": port,
            "problems": health.problems(),
            "warnings": [
                *ties.family.children.warnings(),
                *filter(None, [supervisor.watch.warning, agent and agent.warning]),
            ],
            "unread_screens": supervisor.watch.unread_screens,
        }

    routes = [
        *control.routes(
            reports,
            supervisor,
            Importer(intake.writer, supervisor.add_past),
            about,
            partial(make_view, source, "pulse", {}),
            hosts.relay,
        ),
        views_route(partial(make_view, source)),
        *intake.api_routes,
        *sources.api_routes,
        *oversight_routes(reports, supervisor, sources.watcher, hosts.relay),
        *board_routes(board, supervisor.steering),
        *desk.api_routes,
        *hosts.api_routes,
        stages_route(home, settings.store),
    ]
    queues = {"writer": intake.writer.queue_depth, "notices": notifier.queue_depth}
    if intake.forwarder:
        health.add("forwarder", intake.forwarder.problems)
        queues["forwarder"] = intake.forwarder.queue_depth
    grpc_port = start_listeners(
        stack,
        home,
        settings,
        intake,
        listener,
        routes,
        health.failing,
        metrics_route(source, health, intake, queues),
        host_routes=hosts.routes,
    )
    stack.callback(desk.close)
    stack.callback(hosts.close)
    return grpc_port
