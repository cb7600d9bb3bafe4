"""Wires the daemon's parts together. They stop in the reverse of the order that they start in."""

import math
import socket
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from fleetward.api.importer import Importer
from fleetward.api.queries import Queries
from fleetward.api.routes import control
from fleetward.api.routes.handlers import HandlerRoutes
from fleetward.api.routes.hooks import hook_routes
from fleetward.api.routes.hosts import HostRoutes
from fleetward.api.routes.mcp_tools import oversight_routes
from fleetward.api.routes.metrics import metrics_route, remote_metrics_route
from fleetward.api.routes.operator import OperatorRoutes
from fleetward.api.routes.stages import stages_route
from fleetward.api.routes.tasks import board_routes
from fleetward.api.routes.views import make_view, views_route
from fleetward.api.views.context import ViewContext
from fleetward.api.views.live import LiveState
from fleetward.daemon import file_descriptors
from fleetward.daemon.agent import open_agent
from fleetward.daemon.background import PeriodicTask
from fleetward.daemon.board import open_board
from fleetward.daemon.dashboard import Dashboard
from fleetward.daemon.federation import Federation
from fleetward.daemon.health import POLL_S, Health
from fleetward.daemon.intake import open_intake, start_listeners
from fleetward.daemon.job import Job
from fleetward.daemon.sleep_inhibitor import SleepInhibitor
from fleetward.daemon.sources import open_sources
from fleetward_collector.headless import HeadlessWatcher
from fleetward_collector.panes.watcher import PaneWatcher
from fleetward_core.client import Row
from fleetward_core.events import Origin
from fleetward_core.home import Home
from fleetward_core.settings import Settings
from fleetward_models.detectors import installed_plugins
from fleetward_models.forests.registry import ActiveModel, ModelRegistry
from fleetward_store.journal import Journal
from fleetward_supervisor.actuators.base import InstanceActuator, NullActuator
from fleetward_supervisor.actuators.handlers import HandlerActuator
from fleetward_supervisor.actuators.headless import HeadlessActuator
from fleetward_supervisor.actuators.hooks import HookActuator
from fleetward_supervisor.actuators.panes import PaneActuator
from fleetward_supervisor.actuators.servers import ServersActuator
from fleetward_supervisor.loop import Supervisor
from fleetward_supervisor.notifications.channels import Channel
from fleetward_supervisor.notifications.notifier import Notifier
from fleetward_supervisor.until.goals import SavedGoals
from fleetward_supervisor.until.plugin import until_plugin
from fleetward_taskboard.live.plugin import board_plugin
from fleetward_terminal.relaunch import Relauncher

_PLUGIN_FAILURE_S = 600  # a custom detector stays on the health list this long after it raised


def start_parts(
    stack: ExitStack,
    home: Home,
    settings: Settings,
    listener: socket.socket,
    tmux_socket: Path | None,
    channels: list[Channel],
    dashboard: Dashboard | None,
    clock: Callable[[], float],
    job: Job | None = None,
) -> int:
    """Starts every part, registers its shutdown on `stack`, and returns the gRPC port."""
    intake = open_intake(stack, home, settings, clock)
    sources = open_sources(stack, intake.ingest, home, settings, tmux_socket, clock)
    port = listener.getsockname()[1]
    actuator: InstanceActuator = NullActuator()

    def pane_actuator(watcher: PaneWatcher) -> PaneActuator:
        relauncher = Relauncher(watcher.tmux, home, sources.profiles)
        return PaneActuator(watcher.tmux, watcher, relauncher, settings.act.helpers)

    if sources.panes:
        actuator = ServersActuator(sources.panes, pane_actuator, settings.act.tmux_servers)
    headless = None
    if job:
        headless = HeadlessWatcher(job.agent, intake.ingest, settings.sources.transcripts)
        actuator = HeadlessActuator(job.agent, job.mode)
    hooks = HookActuator(actuator, lambda decision: supervisor.objection(decision), clock)
    handler_routes = HandlerRoutes(home, settings)
    actuator = HandlerActuator([*handler_routes.transports, *sources.transports], hooks)
    link_base = dashboard.link_base if dashboard else settings.dashboard_url
    notifier = stack.enter_context(Notifier(channels, dashboard_url=link_base))
    health = stack.enter_context(Health(home, clock, notifier.notify, settings.blind_after_s))
    model = ActiveModel(ModelRegistry.of(home))
    board = open_board(stack, home, settings, intake.writer, sources, actuator, port, clock)
    agent = open_agent(
        stack,
        home,
        settings.agent,
        port,
        intake=intake,
        sources=sources,
        notify=notifier.notify,
        clock=clock,
    )
    goals = job or SavedGoals(home, sources.agent_environment)
    federation = Federation(stack, home, settings)
    supervisor = Supervisor(
        intake.database,
        intake.writer,
        settings,
        clock,
        model=model,
        actuator=actuator,
        notify=job.listening_to(notifier.notify) if job else notifier.notify,
        export=lambda batch: intake.ingest.submit(batch, Origin.SUPERVISOR),
        coordinator=federation.coordinator,
        merge_remote=federation.topology.merge_remote,
        has_agent=lambda: agent is not None and agent.is_on_duty(),
        plugins=[
            partial(board_plugin, board),
            partial(until_plugin, stack, goals, settings.act, actuator),
        ],
        is_losing_telemetry=lambda: bool(intake.writer.problems()),
    )
    sleep_inhibitor = SleepInhibitor(settings.act.keep_awake)
    stack.callback(sleep_inhibitor.hold, False)
    stack.callback(supervisor.overrides.save)
    stack.callback(supervisor.save_states)
    stack.callback(supervisor.settle)
    queries = Queries(
        intake.database,
        settings,
        clock,
        elsewhere=federation.topology.children.instances,
        branch_of=sources.panes.branch if sources.panes else None,
    )
    hosts = HostRoutes(home, federation.topology, supervisor, queries, notifier.notify)
    sharing = federation.periodic_tasks(queries, supervisor.overrides, port)
    live = LiveState(
        supervisor.evaluator,
        sources.panes,
        federation.topology,
        queries,
        lambda: about(),
        health.gaps,
        lambda: supervisor.assessments,
    )
    source = ViewContext(home, queries, model, live)

    def tick() -> None:
        with live.tick():
            supervisor.tick()
        sleep_inhibitor.hold(supervisor.fleet_is_at_work)

    # No stall limit here: `live.problems` reports a stuck tick sooner.
    ticking = PeriodicTask("decision loop", settings.tick_s, tick, stalled_s=math.inf)
    saving = PeriodicTask("mode and pause saver", settings.tick_s, supervisor.overrides.save)
    periodic_tasks = [*intake.periodic_tasks, *sources.periodic_tasks, *sharing, saving]
    if headless:
        periodic_tasks.append(
            PeriodicTask("process watcher", settings.pane_poll_s, lambda: headless.poll(clock()))
        )
    if agent:
        periodic_tasks.append(
            PeriodicTask(
                "supervisor agent manager",
                settings.tick_s,
                lambda: agent.reconcile(supervisor.open_instances),
            )
        )

    health.add("decision loop", lambda: [*ticking.problems(), *live.problems()])
    health.add("store", intake.writer.problems)
    health.add("instances", supervisor.problems)
    health.add("custom detectors", partial(installed_plugins().problems, _PLUGIN_FAILURE_S))
    health.add("sources", sources.problems)
    health.add("task board", board.problems)
    health.add("file descriptors", file_descriptors.problems)
    health.add("instance limit", intake.ingest.problems)
    health.add("dialects", intake.ingest.mapping_problems)
    health.add("modes and pauses", supervisor.overrides.problems)
    health.add("notices", notifier.problems)
    health.add("other hosts", federation.problems)
    if dashboard:
        health.add("dashboard", dashboard.problems)
    monitor = PeriodicTask("health monitor", min(POLL_S, settings.tick_s), health.poll)
    for periodic_task in (*periodic_tasks, monitor):
        health.add(periodic_task.name, periodic_task.problems)
    for periodic_task in (*periodic_tasks, ticking, monitor):
        stack.enter_context(periodic_task)

    def about() -> Row:
        return {
            "mode": supervisor.overrides.fleet_mode,
            "paused": supervisor.overrides.paused() + federation.topology.children.paused(),
            "port": port,
            "problems": health.problems(),
            "warnings": [
                *federation.topology.children.warnings(),
                *filter(None, [supervisor.evaluator.warning, agent and agent.warning]),
            ],
            "unread_screens": supervisor.evaluator.unread_screens,
        }

    routes = [
        *control.routes(
            queries,
            supervisor,
            Importer(
                intake.writer,
                supervisor.add_past,
                Journal(queries.database, settings.store).add_past_states,
            ),
            about,
            partial(make_view, source, "pulse", {}),
            hosts.relay,
        ),
        views_route(partial(make_view, source)),
        *intake.api_routes,
        *oversight_routes(queries, supervisor, sources.panes, hosts.relay),
        *OperatorRoutes(source, supervisor, sources.panes).routes(hosts.relay),
        *hook_routes(headless or sources.follower, hooks, clock, sources.ignores_hook),
        *board_routes(board, supervisor),
        *handler_routes.api_routes,
        *hosts.api_routes,
        stages_route(home, settings.store),
    ]
    queues = {"writer": intake.writer.queue_depth, "notices": notifier.queue_depth}
    if intake.forwarder:
        health.add("forwarder", intake.forwarder.problems)
        queues["forwarder"] = intake.forwarder.queue_depth
    metrics = metrics_route(source, health, intake, queues)
    remote_metrics = [remote_metrics_route(metrics, home)] if settings.receive.is_remote else []
    grpc_port = start_listeners(
        stack,
        home,
        settings,
        intake,
        listener,
        routes,
        health.failing,
        metrics,
        host_routes=[*hosts.routes, *remote_metrics],
    )
    stack.callback(handler_routes.close)
    stack.callback(hooks.close)
    stack.callback(hosts.close)
    return grpc_port
