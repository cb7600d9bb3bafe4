"""Prints the result of `fleetward evaluate` as tables."""

from collections.abc import Callable, Iterator

from fleetward.cli.output import print_table
from fleetward_core.client import Row
from fleetward_core.text import counted, duration


def print_evaluation(report: Row) -> None:
    for note in _notes(report):
        print(note)
    print("Brackets hold 95% intervals.\n")
    cells = _labelled if report["labelled"] else _unlabelled
    print_table([{"Detector": row["detector"], **cells(row)} for row in report["detectors"]])
    if bad := report["detectors"][0]["bad"]:
        print(f"\nOnly a learned detector caught {report['learned_only']} of the {bad} bad runs.")
    if report["sources"]:
        print("\nAll detectors, for each source:\n")
        print_table([_source(row) for row in report["sources"]])
    if report["causes"]:
        print("\nAll detectors, for each cause. Only natural bad runs are counted above.\n")
        print_table([{"Cause": row["cause"], **_caught(row)} for row in report["causes"]])
    if report["varied"]:
        print("\nAll detectors, with one limit moved by 10%:\n")
        print_table([{"Limit": row["detector"], **cells(row)} for row in report["varied"]])
    if report["injected"]:
        print("\nInjected faults, spliced into healthy runs that raise no alarm as they are:\n")
        print_table([_injected(row) for row in report["injected"]])


def _notes(report: Row) -> Iterator[str]:
    seen = f"The model {report['model']} has seen some of these runs"
    if report["sources_held_out"]:
        yield "Each source is scored by forests that were fitted only on the other sources."
    elif report["forest_left_out"]:
        yield (
            f"{seen}, and they are too few to fit another, so the forest is left out and raises "
            "no alarm here."
        )
    elif folds := report["refitted_folds"]:
        yield f"{seen}, so the forest was fitted anew for each of {folds} folds of groups."
    if report["never_fit"]:
        yield f"No forest was fitted here on {', '.join(report['never_fit'])}."
    if report["untimed"]:
        runs = counted(report["untimed"], "run")
        yield f"Figures about time leave out {runs} with invented times."


def _caught(row: Row) -> dict[str, str]:
    return {
        "Bad caught": _share(row["caught"], row["bad"], row["caught_share"]),
        "Only by learned": str(row["learned_only"]) if row["bad"] else "-",
    }


def _source(row: Row) -> dict[str, str]:
    left_out = " (too few other runs for a forest)" if row["forest_left_out"] else ""
    return {
        "Source": (row["source"] or "(none)") + left_out,
        **_caught(row),
        "Healthy flagged": _share(row["flagged"], row["healthy"], row["flagged_share"]),
        "Active hours": f"{row['active_hours']:.1f}" if row["active_hours"] else "-",
        "False alarms/active hour": _rate(row["false_alarms_per_active_hour"]),
    }


def _labelled(row: Row) -> dict[str, str]:
    return {
        "Bad caught": _share(row["caught"], row["bad"], row["caught_share"]),
        "Healthy flagged": _share(row["flagged"], row["healthy"], row["flagged_share"]),
        "False alarms/active hour": _rate(row["false_alarms_per_active_hour"]),
        "Time after alarm": _estimate(row["seconds_after_alarm"], duration),
        "Tokens after alarm": _estimate(row["tokens_after_alarm"], lambda n: f"{n / 1e6:.2g}M"),
    }


def _unlabelled(row: Row) -> dict[str, str]:
    return {
        "Runs flagged": _share(row["flagged"], row["healthy"], row["flagged_share"]),
        "Alarms/active hour": _rate(row["false_alarms_per_active_hour"]),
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


def _rate(estimate: Row | None) -> str:
    return _estimate(estimate, "{:.2f}".format)


def _estimate(estimate: Row | None, shown: Callable[[float], str]) -> str:
    return "-" if estimate is None else "{} [{}, {}]".format(*map(shown, estimate.values()))
