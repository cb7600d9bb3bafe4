"""The routes behind the MCP tools."""

import json

from starlette.requests import Request as HttpRequest
from starlette.routing import Route

from fleetward.api.auth import check_scope
from fleetward.api.queries import Queries
from fleetward.api.routes.control import route
from fleetward.federation.relay import Relay
from fleetward_collector.panes.watcher import PaneWatcher
from fleetward_core.client import Row
from fleetward_core.vocabulary import Action
from fleetward_store import work_logs
from fleetward_store.texts import as_stored
from fleetward_supervisor.loop import Supervisor
from fleetward_supervisor.policy.messages import supervisors_words
from fleetward_supervisor.policy.requests import ActionRequest


def oversight_routes(
    queries: Queries, supervisor: Supervisor, watcher: PaneWatcher | None, relay: Relay
) -> list[Route]:
    database = queries.database
    trackers = watcher.trackers if watcher else list

    def own_work_log(request: HttpRequest, body: bytes) -> list[Row]:
        asked = json.loads(body)
        check_scope(request, asked["instance"])
        return work_logs.work_log(database, asked["instance"], asked["limit"])

    def whose(_: HttpRequest, body: bytes) -> str | None:
        names = {each.agent.process.pid: each.instance for each in trackers() if each.agent}
        return next((names[pid] for pid in json.loads(body) if pid in names), None)

    def transcript(_: HttpRequest, body: bytes) -> Row:
        asked = json.loads(body)
        work_logs.check_known(database, name := asked["instance"])
        screen = next((each.screen for each in trackers() if each.instance == name), None)
        return {
            "instance": name,
            "entries": work_logs.transcript(database, name, asked["limit"]),
            "screen": as_stored([screen], queries.settings.store)[0],
        }

    def ask_for(_: HttpRequest, body: bytes) -> int:
        asked = json.loads(body)
        work_logs.check_known(database, asked["instance"])
        return supervisor.request(ActionRequest(**asked | {"action": Action(asked["action"])}))

    def escalate(_: HttpRequest, body: bytes) -> None:
        asked = json.loads(body)
        supervisor.escalate(asked["id"], f"{asked['by']} says: {supervisors_words(asked['note'])}")

    return [
        route("POST", "/own/work-log", own_work_log),
        route(
            "POST",
            "/work-log",
            lambda _, body: work_logs.checked_work_log(database, **json.loads(body)),
        ),
        route("POST", "/whose", whose),
        route("POST", "/topology", lambda *_: _topology(queries, supervisor)),
        route("POST", "/transcript", transcript),
        route("POST", "/requests", relay.requesting(ask_for)),
        route("POST", "/escalations", relay.escalating(escalate)),
    ]


def _topology(queries: Queries, supervisor: Supervisor) -> list[Row]:
    states = {row["instance"]: row["state"] for row in queries.status()}
    related, scored = work_logs.relations(queries.database, list(states)), supervisor.watch.scored
    last_tick = [] if scored.is_empty() else scored.select("instance", "waits_on", "queued").rows()
    standing = {name: {"waits_for": peer, "queued": depth} for name, peer, depth in last_tick}
    return [
        related[name]
        | {"state": state, "children": [n for n in states if related[n]["parent"] == name]}
        | standing.get(name, {"waits_for": None, "queued": None})
        for name, state in states.items()
    ]
