"""Agents in a terminal that is not tmux, reached through `hooks install` alone.

A scripted model may ignore what a hook adds to a request. The later steps must then end its loop.
`make test-clients` starts this inside the rig.
"""

import json
import os
import pty
import subprocess
import threading
import time
from contextlib import suppress
from functools import partial

from tests.real_clients import rig
from tests.real_clients.rig import Case, fleetward, model_log

COMMANDS = {
    "claude": ["claude", "--permission-mode", "default"],
    # In place of the dialog in which a person trusts the hooks once.
    "codex": ["codex", "exec", "--dangerously-bypass-hook-trust", "-m", rig.CODEX_MODEL],
    "gemini": ["gemini", "-i"],
}
ALL_STEPS = ["interrupt confirmed", "deny_call confirmed", "end_turn confirmed"]
LIMIT_S = 300
QUIET_S = 30


def start_in_terminal(case):
    ours, theirs = pty.openpty()
    command = [*COMMANDS[case.client], case.prompt]
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    subprocess.Popen(command, cwd=rig.PROJECT, start_new_session=True, **streams)

    def drain():
        with suppress(OSError):
            while os.read(ours, 2**16):
                pass

    threading.Thread(target=drain, daemon=True).start()
    rig.wait_for(f"the turn of {case.session}", partial(model_log, "requests", case), 120)
    case.asked_at = model_log("requests", case)[0]["time"]


def latest_request(case):
    return (rig.PROJECT.parent / "log" / f"latest-{case.client}.json").read_text()


def judge(case, statuses, incidents):
    rows = [row for row in statuses if case.prompt in (row["task"] or "")]
    assert len(rows) == 1, f"{len(rows)} instances"
    own = [row for row in incidents if row["instance"] == rows[0]["instance"]]
    decisions = sorted((d for row in own for d in row["decisions"]), key=lambda d: d["id"])
    steps = [f"{d['action']} {d['status']}" for d in decisions]
    requests = model_log("requests", case)
    if recovery := [row["time"] for row in requests if row["scenario"] == "recovery"]:
        assert steps == ["interrupt confirmed"] and "hook" in decisions[0]["result"], steps
        assert [row["outcome"] for row in own] == ["resolved"], json.dumps(own)
        return (
            f"a hook's message led to new work {recovery[0] - case.asked_at:.0f} s after the prompt"
        )
    assert "[fleetward]" in latest_request(case), "no hook's message has reached the model"
    can_end = case.client != "codex"
    assert steps == [*ALL_STEPS[: 2 + can_end], "escalate sent"], steps
    if can_end:
        assert time.time() - requests[-1]["time"] > QUIET_S, "it is still looping"
        assert rows[0]["state"] == "waiting", rows[0]["state"]
    return f"{', '.join(steps)}; last request at {requests[-1]['time'] - case.asked_at:.0f} s"


def main():
    cases, _ = rig.chosen([Case(client, "endless loop") for client in COMMANDS])
    with rig.daemon([]):
        rig.output_of(rig.FLEETWARD, "hooks", "install", "--apply")
        for case in cases:
            start_in_terminal(case)

        def judges():
            statuses = fleetward("status", "--all")
            return partial(judge, statuses=statuses, incidents=fleetward("incidents"))

        rig.settle(cases, judges, LIMIT_S)


if __name__ == "__main__":
    main()
