"""The `doctor` checks of each agent's sources of data."""

from collections.abc import Iterator, Sequence

from fleetward.cli.checks.result import NOTE, OK, PROBLEM, CheckResult
from fleetward_core.views.signals import InstanceSignals, SignalsView

_NAMES_SHOWN = 5
_ENOUGH_CALLS = 3

_UNREAD = CheckResult(
    PROBLEM,
    "the screen fits no profile, so nothing is typed into it",
    "Its client may have changed. Try `fleetward screen`, and see "
    "docs/connecting-agents.md#screen-profiles.",
)
_UNBOUND = CheckResult(
    PROBLEM,
    "some telemetry under its name has no token, so nothing is typed into it for an hour",
    "Start it with `fleetward run`, and let nothing else send with its fleetward.instance.",
)
_PANE_ALONE = CheckResult(
    NOTE,
    "seen in its pane alone, so loops and cost are not seen",
    "That is usual before its first turn. If it lasts, start it with `fleetward run -- COMMAND`.",
)
_TELEMETRY_ALONE = CheckResult(
    NOTE,
    "seen through telemetry with no token, so it is watched and never acted on",
    "Start it with `fleetward run -- COMMAND`, or use the SDK.",
)
_NO_CONTENT = CheckResult(
    NOTE,
    "its tool calls have no arguments, so loops are not seen",
    "Start it with `fleetward run -- COMMAND`.",
)


def check(view: SignalsView, unread_screens: Sequence[str]) -> Iterator[CheckResult]:
    """Instances with the same result share one line."""
    if not view.instances:
        yield CheckResult(NOTE, "no agent is open", "Start one with `fleetward run -- claude`.")
    names_by_result: dict[CheckResult, list[str]] = {}
    for row in view.instances:
        for result in _limitations(row, row.instance in unread_screens) or [_signals(row)]:
            names_by_result.setdefault(result, []).append(row.instance)
    for result, names in names_by_result.items():
        more = f" and {len(names) - _NAMES_SHOWN:,} more" * (len(names) > _NAMES_SHOWN)
        finding = f"{', '.join(names[:_NAMES_SHOWN])}{more}: {result.finding}"
        yield CheckResult(result.level, finding, result.remedy)


def _limitations(row: InstanceSignals, is_unread: bool) -> list[CheckResult]:
    has_telemetry = row.is_bound or row.is_unbound
    applies = {
        _UNREAD: is_unread,
        _UNBOUND: row.is_unbound and (row.has_pane or row.is_bound),
        _PANE_ALONE: not has_telemetry,
        _TELEMETRY_ALONE: row.is_unbound and not (row.has_pane or row.is_bound),
        _NO_CONTENT: row.has_pane and row.calls >= _ENOUGH_CALLS and not row.calls_with_content,
    }
    return [result for result, holds in applies.items() if holds]


def _signals(row: InstanceSignals) -> CheckResult:
    signals = {
        "pane": row.has_pane,
        "telemetry or transcript": row.is_bound,
        "tool calls": row.calls,
        "tokens": row.has_tokens,
        "cost": row.has_cost,
    }
    return CheckResult(OK, ", ".join(name for name, is_there in signals.items() if is_there))
