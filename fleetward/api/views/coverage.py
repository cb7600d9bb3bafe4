"""Judges from what each service has sent whether its hangs, loops and cost can be seen."""

from dataclasses import dataclass

from fleetward.api.views.context import SINCE, Scope, ViewContext
from fleetward_collector.clients import CLIENTS
from fleetward_collector.frameworks.switches import UNREAD, Switches, switches_for
from fleetward_core.events import EventKind, Origin, Phase
from fleetward_core.views.coverage import (
    NO,
    NOT_YET,
    PARTLY,
    YES,
    Ability,
    CoverageView,
    ServiceCoverage,
)

_LAST_S = 3600  # so that what was sent before a switch was changed is soon forgotten
_MOST_SERVICES = 50
_RUN = "Start it with `fleetward run -- COMMAND`"

_IS_TOOL, _IS_MODEL = f"kind = '{EventKind.TOOL_CALL}'", f"kind = '{EventKind.MODEL_CALL}'"
# A client reports a prompt at once. A framework's has a start time only if a start marker told it.
_IS_START = f"""kind = '{EventKind.MODEL_STARTED}' OR kind = '{EventKind.PROMPT}'
    AND (started_at IS NOT NULL OR client IN (SELECT unnest($clients::VARCHAR[])))"""
_SENT = f"""
    SELECT client AS service,
        bool_or(origin = '{Origin.PANE}') AS has_pane,
        bool_and(origin = '{Origin.PANE}') AS has_pane_alone,
        bool_or({_IS_START}) AS has_starts,
        count(*) FILTER (phase IN ('{Phase.MODEL}', '{Phase.TOOL}')) > 0 AS has_turns,
        count(detail) FILTER (kind IN ('{EventKind.PROMPT}', '{EventKind.STATUS}')) > 0 AS has_task,
        count(*) FILTER ({_IS_TOOL} AND ok IS NOT NULL OR {_IS_TOOL} AND call_exact IS NOT NULL)
            AS tool_calls,
        count(call_exact) FILTER ({_IS_TOOL}) AS with_arguments,
        count(*) FILTER ({_IS_TOOL} AND (result_exact IS NOT NULL OR NOT ok)) AS with_outcome,
        count(*) FILTER ({_IS_MODEL}) AS model_calls,
        count(*) FILTER ({_IS_MODEL} AND ok IS NOT FALSE) AS answers,
        count(coalesce(input_tokens, output_tokens)) AS with_tokens,
        count(cost_usd) AS with_cost,
        max(coalesce(name, 'unnamed'))
            FILTER ({_IS_MODEL} AND cost_usd IS NULL AND input_tokens + output_tokens > 0)
            AS unpriced_model
    FROM events
    WHERE received_at >= {SINCE} AND client IS NOT NULL
        AND origin NOT IN ('{Origin.SUPERVISOR}', '{Origin.IMPORT}')
    GROUP BY client ORDER BY count(*) DESC LIMIT {_MOST_SERVICES}"""
_SCOPES = f"""
    SELECT service, list(DISTINCT scope) AS scopes FROM spans
    WHERE received_at >= {SINCE} AND service IS NOT NULL AND scope IS NOT NULL GROUP BY service"""


@dataclass(frozen=True, kw_only=True)
class _Sent:
    service: str
    has_pane: bool
    has_pane_alone: bool
    has_starts: bool
    has_turns: bool
    has_task: bool
    tool_calls: int  # that were run, and not declined
    with_arguments: int
    with_outcome: int
    model_calls: int
    answers: int
    with_tokens: int
    with_cost: int
    unpriced_model: str | None


def coverage(context: ViewContext, scope: Scope) -> CoverageView:
    since = max(scope.since, scope.now - _LAST_S)
    rows = context.queries.database.read(_SCOPES, since=since).to_pylist()
    scopes = {row["service"]: row["scopes"] for row in rows}
    services = {}
    for sent in context.rows(_Sent, _SENT, since=since, clients=[each.name for each in CLIENTS]):
        switches = _client_switches(sent.service) or switches_for(scopes.get(sent.service, ()))
        services[sent.service] = ServiceCoverage(
            service=sent.service,
            hangs=_hangs(sent, switches),
            loops=_loops(sent, switches),
            cost=_cost(sent, switches),
        )
    for service, names in scopes.items():
        switch = next((UNREAD[name] for name in names if name in UNREAD), None)
        if switch and service not in services and len(services) < _MOST_SERVICES:
            blind = Ability(NO, "its spans follow no convention that fleetward reads", switch)
            services[service] = ServiceCoverage(
                service=service, hangs=blind, loops=blind, cost=blind
            )
    return CoverageView(services=[services[name] for name in sorted(services)])


def _client_switches(name: str) -> Switches | None:
    if client := next((each for each in CLIENTS if each.name == name), None):
        content = ", or ".join(filter(None, [_RUN, client.content_switch]))
        return Switches(f"{content}.", f"{_RUN}.", f"{_RUN}.", f"{_RUN}.")
    return None


def _hangs(sent: _Sent, switches: Switches) -> Ability:
    if sent.has_pane or sent.has_starts:
        return Ability(YES)
    if sent.has_turns:
        why = "a call is reported when it ends, so a run that hangs in its first is missed"
        return Ability(PARTLY, why, switches.starts)
    if sent.model_calls or sent.tool_calls:
        return Ability(NO, "its calls belong to no run, so silence may be rest", switches.starts)
    return Ability(NOT_YET)


def _loops(sent: _Sent, switches: Switches) -> Ability:
    if sent.has_pane_alone:
        return Ability(NOT_YET)
    if not sent.tool_calls:
        if sent.has_task or not sent.answers:
            return Ability(NOT_YET)
        return Ability(NO, "it has sent neither tool calls nor messages", switches.content)
    if not sent.with_arguments:
        return Ability(NO, "its tool calls have no arguments", switches.content)
    if not sent.with_outcome:
        return Ability(PARTLY, "its tool calls have no results", switches.content)
    if 2 * sent.with_arguments < sent.tool_calls:
        return Ability(PARTLY, "most of its tool calls have no arguments", switches.content)
    return Ability(YES)


def _cost(sent: _Sent, switches: Switches) -> Ability:
    lacking = PARTLY if sent.with_cost else NO
    if sent.unpriced_model:
        switch = "Add it to prices.toml in fleetward's home folder."
        return Ability(lacking, f"the model {sent.unpriced_model} has no known price", switch)
    if 2 * max(sent.with_tokens, sent.with_cost) < sent.answers:
        why = f"{'most of ' * bool(sent.with_cost)}its model calls have no token counts"
        return Ability(lacking, why, switches.tokens)
    if sent.with_cost:
        return Ability(YES)
    if sent.tool_calls and not sent.model_calls:
        return Ability(NO, "it reports no model calls", switches.model_calls)
    return Ability(NOT_YET)
