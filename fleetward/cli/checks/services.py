"""The `doctor` checks of what can be seen of each service, and of telemetry that is not read."""

from collections.abc import Iterator

from fleetward.cli.checks.result import NOTE, OK, CheckResult
from fleetward_core.text import counted
from fleetward_core.views.coverage import NO, NOT_YET, PARTLY, YES, CoverageView, ServiceCoverage
from fleetward_core.views.signals import UnmatchedService

_UNMATCHED_SHOWN = 10
_WORDS = {YES: "seen", PARTLY: "partly seen", NO: "NOT seen", NOT_YET: "too early to tell"}


def check(coverage: CoverageView, unmatched: list[UnmatchedService]) -> Iterator[CheckResult]:
    yield from map(_coverage, coverage.services)
    judged = {each.service for each in coverage.services}
    for sender in [each for each in unmatched if each.service not in judged][:_UNMATCHED_SHOWN]:
        yield CheckResult(
            NOTE,
            f"the service {sender.service or '(unnamed)'} sent "
            f"{counted(sender.records, 'record')} in the last hour, "
            f"such as {sender.commonest!r}, and none matched a dialect",
            "If it is an agent, give its spans gen_ai.operation.name, or instrument it with "
            "OpenInference or OpenLLMetry. Otherwise they are just stored.",
        )


def _coverage(service: ServiceCoverage) -> CheckResult:
    seen = ", ".join(f"{name} {_WORDS[each.seen]}" for name, each in service.abilities().items())
    remedy = "\n".join(service.advice()) or None
    return CheckResult(NOTE if remedy else OK, f"{service.service}: {seen}", remedy)
