"""The `doctor` check of the user's own detectors."""

from collections.abc import Iterator

from fleetward.cli.checks.result import OK, PROBLEM, CheckResult
from fleetward_core.settings import Settings
from fleetward_models.detectors import installed_plugins


def check(settings: Settings) -> Iterator[CheckResult]:
    plugins = installed_plugins()
    if plugins.detectors:
        from fleetward_analytics.frames import events_frame
        from fleetward_models.forests.shipped import shipped_model
        from fleetward_models.replay.history import History

        # A frame with no rows is enough to show a wrong type.
        features = History.of(events_frame([])).features(settings)
        plugins.with_results(shipped_model().score(features), plugins.detectors)
    for problem in plugins.problems():
        yield CheckResult(PROBLEM, problem, "Mend or uninstall that package.")
    if plugins.detectors and not plugins.problems():
        yield CheckResult(OK, f"custom detectors are installed: {', '.join(plugins.packages)}")
