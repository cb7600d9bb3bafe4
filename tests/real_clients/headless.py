"""`fleetward exec` with the real headless clients, in the default settings and with no daemon.

What an agent did is read from the model's logs. `make test-clients` starts this inside the rig.
"""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil

from tests.real_clients import rig

COMMANDS = {
    "claude": ["claude", "-p"],
    "codex": ["codex", "exec", "-m", rig.CODEX_MODEL],
    "gemini": ["gemini", "-p"],
}
STATUSES = {
    "quick task": 0,
    "endless loop": 0,
    "stubborn loop": 124,
    "stop early": 124,  # under an `--until` that never passes
    "hang once": 0,
}
LIMIT_S = 600


def model_rows(name, case):
    """Gemini's processes have no session in common, so only one case of a client runs at a time."""
    rows = map(json.loads, (rig.RIG / f"log/{name}.jsonl").read_text().splitlines())
    return [row for row in rows if row["client"] == case.client and row["time"] > case.asked_at]


def survivors(case):
    mark = f"fleetward.instance={case.session},"
    environments = (each.info["environ"] or {} for each in psutil.process_iter(["environ"]))
    return [each for each in environments if mark in each.get("OTEL_RESOURCE_ATTRIBUTES", "")]


def judge(case):
    until = ["--until", "test -e never"] * (case.scenario == "stop early")
    command = [rig.FLEETWARD, "exec", "--name", case.session, *until, "--"]
    case.asked_at = time.time()
    result = subprocess.run(
        [*command, *COMMANDS[case.client], case.prompt],
        cwd=rig.PROJECT,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=LIMIT_S,
    )
    took_s = time.time() - case.asked_at
    (rig.RIG / f"log/{case.session}.txt").write_text(f"{result.stdout}\n{result.stderr}")
    said = [line for line in result.stderr.splitlines() if line.startswith("fleetward:")]
    steps = [line.split()[1] for line in said if " confirmed" in line]
    assert result.returncode == STATUSES[case.scenario], f"status {result.returncode}: {said}"
    assert not survivors(case), "it left processes behind"
    last = model_rows("requests", case)[-1]
    if case.scenario == "quick task":
        assert not said, said
    elif case.scenario == "stubborn loop":
        assert steps[-1:] == ["terminate"] and "gave up" in said[-1], said
    elif case.scenario == "stop early":
        told = [row for row in model_rows("messages", case) if "still fails" in row["text"]]
        assert len(told) == 5 and "gave up" in said[-1], (len(told), said)
    else:
        assert steps and last["scenario"] == "recovery", (said, last)
    if result.returncode == 0:
        assert last["step"] == "say" and last["argument"] in result.stdout, result.stdout
    request = (rig.RIG / f"log/latest-{case.client}.json").read_text()
    assert case.prompt in request, "the model no longer knew its task"
    return f"status {result.returncode} after {took_s:.0f} s; {', '.join(steps) or 'no action'}"


def judge_in_turn(cases):
    passed = True
    for case in cases:
        try:
            verdict, note = "ok  ", judge(case)
        except (AssertionError, subprocess.TimeoutExpired) as failure:
            verdict, note, passed = "FAIL", str(failure), False
        print(f"{verdict} {case.client:<7} {case.scenario:<16} {note}", flush=True)
    return passed


def main():
    os.environ["FLEETWARD_ACT__KEEP_AWAKE"] = "false"
    cases, _ = rig.chosen([rig.Case(c, scenario) for scenario in STATUSES for c in COMMANDS])
    of_clients = [[case for case in cases if case.client == client] for client in COMMANDS]
    with ThreadPoolExecutor() as pool:
        sys.exit(0 if all(list(pool.map(judge_in_turn, of_clients))) else 1)


if __name__ == "__main__":
    main()
