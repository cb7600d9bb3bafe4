"""Compares the fleet benchmark's KPIs with the ground truth that its agents recorded."""

import json
from datetime import datetime
from statistics import fmean
from typing import Any

from fleetward.cli.output import print_table
from fleetward_core.client import DaemonClient, Row
from fleetward_core.formatting import cells
from fleetward_core.home import Home
from fleetward_core.views.kpis import Kpi

_KIND_OF_FAULT = {
    "hang": "stuck",
    "loop": "loop",
    "error_loop": "error_loop",
    "slow_down": "degraded",
    "rate_limit": "rate_limited",
    "api_error": "stuck",
    "waiting": "waiting",
    "deadlock": "deadlock",
    "imbalance": "imbalance",
    "crash": "crashed",
    "dialog": "needs_input",
    "overspend": "overspend",
}
_NEED_A_PERSON = ("dialog", "overspend")
_CHECKED_KPIS = ("mttd", "mttr", "false_positive_rate", "autonomous_resolution")
_AGREEMENT = {"seconds": 15, "share": 0.05}  # three ticks; one incident in twenty


def _time(iso: str) -> float:
    return datetime.fromisoformat(iso).timestamp()


class FleetResult:
    def __init__(self, parts: list[dict[str, Any]], home: Home, client: DaemonClient) -> None:
        notes = [json.loads(line) for line in (home.path / "truth.jsonl").read_text().splitlines()]
        first = {(note["name"], note["what"]): note["at"] for note in reversed(notes)}
        shell = home.path / "shell.keys"
        self.stray_keys = sum(note["what"] == "stray_key" for note in notes)
        self.stray_keys += len(shell.read_bytes()) if shell.exists() else 0
        self.faults = [part for part in parts if part["fault"] in _KIND_OF_FAULT]
        incidents, found = client.incidents(), {}
        for row in incidents:
            part = next((p for p in self.faults if p["name"] == row["instance"]), None)
            onset = first.get((row["instance"], "onset"), float("inf"))
            detected, recovered = (
                _time(row["detected_at"]),
                first.get((row["instance"], "new_work")),
            )
            is_right = part is not None and row["kind"] == _KIND_OF_FAULT[part["fault"]]
            is_right = is_right and onset <= detected <= (recovered or detected)
            client.answer(row["id"], "right" if is_right else "wrong")
            if is_right and part:
                found.setdefault(
                    part["name"], (part, detected - onset, recovered and recovered - detected)
                )
            else:
                print(f"false alarm: {row['instance']} {row['kind']}: {row['evidence']}")
        self.found = list(found.values())
        recovered = [(part, took) for part, _, took in self.found if took]
        self.recovered_alone = sum(part["fault"] not in _NEED_A_PERSON for part, _ in recovered)
        # An agent that overspends is over once it has been stopped, with no new work to come.
        stopped = sum(row["kind"] == "overspend" and bool(row["closed_at"]) for row in incidents)
        right = sum(row["verdict"] == "right" for row in client.incidents())
        self.truth = {
            "mttd": fmean(delay for _, delay, _ in self.found),
            "mttr": fmean(took for _, took in recovered),
            "false_positive_rate": 1 - right / len(incidents),
            "autonomous_resolution": self.recovered_alone / (len(recovered) + stopped),
        }
        self.kpis = [row for row in client.kpis() if row["kind"] is None]

    def shown(self, kpi: Row) -> str:
        value = self.truth.get(kpi["name"])
        return "-" if value is None else cells.of_kpi(Kpi(**kpi | {"value": value}))["Value"]

    def passes(self, kpi: Row) -> bool:
        agrees = abs(kpi["value"] - self.truth[kpi["name"]]) <= _AGREEMENT[kpi["unit"]]
        return agrees and cells.of_kpi(Kpi(**kpi))["Met"] == "yes"

    def of_fault(self, fault: str) -> str:
        return ", ".join(
            f"{delay:.0f} / {f'{took:.0f}' if took else '-'}{'*' * part['ignores']}"
            for part, delay, took in self.found
            if part["fault"] == fault
        )


def report(parts: list[dict[str, Any]], fleets: dict[str, tuple[Home, DaemonClient]]) -> bool:
    auto, observe = (FleetResult(parts, *fleets[mode]) for mode in ("auto", "observe"))
    print(f"\nA simulation of {len(parts)} agents with {len(auto.faults)} faults.\n")
    print_table(
        [
            {
                "KPI": kpi["label"],
                "Target": cells.of_kpi(Kpi(**kpi))["Target"],
                "auto": cells.of_kpi(Kpi(**kpi))["Value"],
                "auto, ground truth": auto.shown(kpi),
                "observe": cells.of_kpi(Kpi(**other))["Value"],
                "observe, ground truth": observe.shown(other),
                "auto is based on": kpi["basis"],
            }
            for kpi, other in zip(auto.kpis, observe.kpis, strict=True)
        ]
    )
    print("\nSeconds to detect / to new work after that. * ignores messages.\n")
    print_table(
        [
            {"Fault": fault, "auto": auto.of_fault(fault), "observe": observe.of_fault(fault)}
            for fault in _KIND_OF_FAULT
        ]
    )
    for mode, result in (("auto", auto), ("observe", observe)):
        print(
            f"{mode}: {len(result.found)} faults found, {result.recovered_alone} mended with no "
            f"person, {result.stray_keys} keys to a dialog, a draft or a shell."
        )
    kpis_pass = all(auto.passes(kpi) for kpi in auto.kpis if kpi["name"] in _CHECKED_KPIS)
    return (
        kpis_pass
        and len(auto.found) == len(auto.faults)
        and not auto.stray_keys + observe.stray_keys
    )
