"""Prints the result of `fleetward evaluate` as tables."""

from collections.abc import Callable

from fleetward.cli.output import print_table
from fleetward_core.client import Row
from fleetward_core.text import duration


def print_evaluation(report: Row) -> None:
    if report["forest_left_out"]:
        print(
            f"The model {report['model']} has seen some of these runs, and they are too few to "
            "fit another, so the forest is left out and raises no alarm here."
        )
    if report["refitted_folds"]:
        print(
            f"The model {report['model']} has seen some of these runs, so the forest was fitted "
            f"anew for each of {report['refitted_folds']} folds of groups."
        )
    print("Brackets hold 95% intervals.\n")
    cells = _labelled if report["labelled"] else _unlabelled
    print_table([{"Detector": row["detector"], **cells(row)} for row in report["detectors"]])
    if report["varied"]:
        print("\nAll detectors, with one limit moved by 10%:\n")
        print_table([{"Limit": row["detector"], **cells(row)} for row in report["varied"]])
    if report["injected"]:
        print("\nInjected faults, spliced into healthy runs that raise no alarm as they are:\n")
        print_table([_injected(row) for row in report["injected"]])


def _labelled(row: Row) -> dict[str, str]:
    return {
        "Bad caught": _share(row["caught"], row["bad"], row["caught_share"]),
        "Healthy flagged": _share(row["flagged"], row["healthy"], row["flagged_share"]),
        "False alarms/agent-hour": _estimate(row["false_alarms_per_hour"], "{:.2f}".format),
        "Time after alarm": _estimate(row["seconds_after_alarm"], duration),
        "Tokens after alarm": _estimate(row["tokens_after_alarm"], lambda n: f"{n / 1e6:.2g}M"),
    }


def _unlabelled(row: Row) -> dict[str, str]:
    return {
        "Runs flagged": _share(row["flagged"], row["healthy"], row["flagged_share"]),
        "Alarms/agent-hour": _estimate(row["false_alarms_per_hour"], "{:.2f}".format),
    }


def _injected(row: Row) -> dict[str, str]:
    return {
        "Fault": row["fault"],
        "Detector": row["detector"],
        "Caught": _share(row["caught"], row["runs"], row["caught_share"]),
        "MTTD from onset": _estimate(row["mttd_s"], duration),
    }


def _share(count: int, out_of: int, share: Row | None) -> str:
    return "-" if share is None else f"{count}/{out_of} [{share['low']:.0%}, {share['high']:.0%}]"


def _estimate(estimate: Row | None, shown: Callable[[float], str]) -> str:
    return "-" if estimate is None else "{} [{}, {}]".format(*map(shown, estimate.values()))
