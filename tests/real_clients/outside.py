"""Agents that were given no set-up, outside tmux or headless, under the default settings.

A loop is reported under its project and task, and an agent that is killed is only finished. One of
each client is also run in a pane, and must stay one instance. There, a headless one that finishes
is finished, and one that is killed has crashed.
`make test-clients` starts this inside the rig.
"""

import shlex
import subprocess
import time
from contextlib import suppress
from functools import cache

import psutil

from fleetward_collector.discovery.writers import QUIET_S
from tests.real_clients import rig
from tests.real_clients.rig import Case, model_log, seconds

HEADLESS = {
    "claude": ["claude", "-p"],
    "codex": ["codex", "exec", "-m", rig.CODEX_MODEL],
    "gemini": ["gemini", "-p"],
    "opencode": ["opencode", "run"],
    "qwen": ["qwen", "--approval-mode", "yolo", "-p"],
    "copilot": ["copilot", "--allow-all-tools", "-p"],
    "pi": ["pi", "-p"],
}
LOOPS = {"qwen": "vary test"}  # it stops an exact loop by itself
IN_PANE, FINISHES, DIES = "quick task", "headless quick task", "headless steady work"
SEEN_WITHIN_S = 20


fleetward = cache(rig.fleetward)  # a command takes seconds, and the cases share its answer


def wait_for(what, condition, limit_s):
    rig.wait_for(what, lambda: fleetward.cache_clear() or condition(), limit_s, every_s=2)


def judges():
    fleetward.cache_clear()
    return judge


def rows_of(case):
    return [row for row in fleetward("status", "--all") if case.prompt in (row["task"] or "")]


def incidents_of(instance):
    return [row for row in fleetward("incidents") if row["instance"] == instance]


def kill_descendants(pid):
    for member in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            member.kill()


def loop_outside(case):
    command = [*HEADLESS[case.client], case.prompt]
    with (rig.RIG / f"log/{case.session}.out").open("w") as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        process = subprocess.Popen(command, cwd=rig.PROJECT, start_new_session=True, **streams)
    try:
        wait_for(f"{case.session} in `status`", lambda: rows_of(case), 120)
        name = rows_of(case)[0]["instance"]
        wait_for(f"an incident of {case.session}", lambda: incidents_of(name), 120)
    finally:
        kill_descendants(process.pid)
        process.kill()
        process.wait()
    case.asked_at = model_log("messages", case)[0]["time"]


def finish_in_pane(case):
    rig.start(case, found=True)
    rig.wait_for_prompt(case)
    rig.ask(case)
    wait_for(f"{case.session} in `status`", lambda: rows_of(case), 60)
    time.sleep(SEEN_WITHIN_S)  # a duplicate has this long to appear
    rig.output_of("tmux", "kill-session", "-t", case.session)


def headless_in_pane(case):
    rig.output_of("tmux", "new-session", "-d", "-s", case.session, "-x120", cwd=rig.PROJECT)
    command = shlex.join([*HEADLESS[case.client], case.prompt])
    rig.output_of("tmux", "send-keys", "-t", case.session, command, "Enter")
    wait_for(f"{case.session} in `status`", lambda: rows_of(case), 90)
    if case.scenario == DIES:
        wait_for("some work", lambda: rows_of(case)[0]["tool_calls"] > 1, 60)
        shell = rig.output_of("tmux", "display-message", "-p", "-t", case.session, "#{pane_pid}")
        kill_descendants(int(shell))


def judge_headless(case, row):
    assert rig.belongs(row, case) or not any(
        rig.belongs(one, case) for one in fleetward("status", "--all")
    ), "a duplicate"
    kinds = [each["kind"] for each in incidents_of(row["instance"])]
    if case.scenario == DIES:
        assert kinds == ["crashed"], kinds
        return "its death is a crash"
    assert (kinds, row["state"]) == ([], "finished"), (kinds, row["state"])
    return "one instance, finished"


def judge(case):
    rows = rows_of(case)
    assert len(rows) == 1, [row["instance"] for row in rows]
    [row] = rows
    assert (row["client"], row["project"]) == (case.client, rig.PROJECT.name), row
    if case.scenario in (FINISHES, DIES):
        return judge_headless(case, row)
    if case.scenario == IN_PANE:
        assert rig.belongs(row, case), row["instance"]
        return "one instance"
    incidents = incidents_of(row["instance"])
    assert {each["kind"] for each in incidents} <= {"loop", "error_loop"}, incidents
    assert row["state"] == "finished", row["state"]
    firsts = fleetward(
        "query", "SELECT instance, epoch(min(received_at)) AS first FROM events GROUP BY ALL"
    )
    [seen_s] = [
        one["first"] - case.asked_at for one in firsts if one["instance"] == row["instance"]
    ]
    assert seen_s < SEEN_WITHIN_S, f"seen after {seen_s:.0f} s"
    caught_s = seconds(incidents[0]["detected_at"]) - case.asked_at
    return f"seen after {seen_s:.0f} s, reported after {caught_s:.0f} s, finished once killed"


def main():
    starts = {IN_PANE: finish_in_pane, FINISHES: headless_in_pane, DIES: headless_in_pane}
    cases, _ = rig.chosen(
        [
            Case(client, scenario)
            for client in HEADLESS
            for scenario in (LOOPS.get(client, "endless loop"), *starts)
        ]
    )
    with rig.daemon(cases):
        for case in cases:
            starts.get(case.scenario, loop_outside)(case)
        # A run that no poll has seen alive is closed only by its silence.
        rig.settle(cases, judges, QUIET_S + 30)


if __name__ == "__main__":
    main()
