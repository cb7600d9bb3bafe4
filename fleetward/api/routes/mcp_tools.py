"""The API routes that the MCP tools call: work logs, transcripts, topology and requests."""

import json

from starlette.requests import Request as HttpRequest
from starlette.routing import Route

from fleetward.api.auth import check_scope
from fleetward.api.queries import Queries
from fleetward.api.routes.control import route
from fleetward.federation.relay import Relay
from fleetward_collector.panes.servers import PaneServers
from fleetward_core.client import Row
from fleetward_core.vocabulary import Action
from fleetward_store import work_logs
from fleetward_store.texts import as_stored
from fleetward_supervisor.loop import Supervisor
from fleetward_supervisor.policy.messages import checked_text
from fleetward_supervisor.policy.requests import ActionRequest


def oversight_routes(
    queries: Queries, supervisor: Supervisor, panes: PaneServers | None, relay: Relay
) -> list[Route]:
    database = queries.database
    trackers = panes.trackers if panes else list

    def own_work_log(request: HttpRequest, body: bytes) -> list[Row]:
        given = json.loads(body)
        check_scope(request, given["instance"])
        return work_logs.work_log(database, given["instance"], given["limit"])

    def instance_of_process(_: HttpRequest, body: bytes) -> str | None:
        names = {each.agent.process.pid: each.instance for each in trackers() if each.agent}
        return next((names[pid] for pid in json.loads(body) if pid in names), None)

    def transcript(_: HttpRequest, body: bytes) -> Row:
        given = json.loads(body)
        work_logs.check_known(database, name := given["instance"])
        screen = next((each.screen for each in trackers() if each.instance == name), None)
        return {
            "instance": name,
            "entries": work_logs.transcript(database, name, given["limit"]),
            "screen": as_stored([screen], queries.settings.store)[0],
        }

    def request_action(_: HttpRequest, body: bytes) -> int:
        given = json.loads(body)
        work_logs.check_known(database, given["instance"])
        return supervisor.request(ActionRequest(**given | {"action": Action(given["action"])}))

    def escalate(_: HttpRequest, body: bytes) -> None:
        given = json.loads(body)
        supervisor.escalate(given["id"], f"{given['by']} says: {checked_text(given['note'])}")

    return [
        route("POST", "/own/work-log", own_work_log),
        route(
            "POST",
            "/work-log",
            lambda _, body: work_logs.checked_work_log(database, **json.loads(body)),
        ),
        route("POST", "/whose", instance_of_process),
        route("POST", "/topology", lambda *_: _topology(queries, supervisor)),
        route("POST", "/transcript", transcript),
        route("POST", "/requests", relay.requesting(request_action)),
        route("POST", "/escalations", relay.escalating(escalate)),
    ]


def _topology(queries: Queries, supervisor: Supervisor) -> list[Row]:
    statuses = {status.instance: status for status in queries.statuses()}
    related, scored = (
        work_logs.relations(queries.database, list(statuses)),
        supervisor.evaluator.scored,
    )
    last_tick = [] if scored.is_empty() else scored.select("instance", "waits_on", "queued").rows()
    queues = {name: {"waits_for": peer, "queued": depth} for name, peer, depth in last_tick}
    return [
        related[name]
        | {"state": status.state, "run": status.run}
        | {"children": [n for n in statuses if related[n]["parent"] == name]}
        | queues.get(name, {"waits_for": None, "queued": None})
        for name, status in statuses.items()
    ]
