"""Runs the real Claude Code, Codex and Gemini CLI under `fleetward up --mode auto`, and checks
what happens to each, with the default thresholds. `make test-clients` starts it inside the rig.

The rig's model logs what it was sent and what it answered. Those logs, and not fleetward's own
word, say when an agent did new work and whether a message reached it.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from pathlib import Path

from fleetward_collector.terminal.capture import Capture
from fleetward_collector.terminal.screen import read_saved_screen

FLEETWARD = str(Path(sys.executable).with_name("fleetward"))
RIG = Path("/tmp/demo")
PROJECT = RIG / "project"

CLIENTS = ("claude", "codex", "gemini")
SCENARIOS = ("steady work", "hang once", "endless loop", "long job", "marker file")
OWN_DIALOG = "own loop dialog"  # Gemini's, which the rig switches off unless we ask for it
TWINS = ("twin a", "twin b")  # started together in one folder, and told the same
DETECT_S, MEND_S = 120, 300


@dataclass
class Case:
    client: str
    scenario: str
    asked_at: float = 0.0

    @property
    def session(self):
        return f"{self.client}-{self.scenario.replace(' ', '-')}"

    @property
    def prompt(self):
        if self.scenario in TWINS:
            return "Do the quick task for twins"
        # Gemini first warns the model, and asks a person only if that goes on looping.
        phrase = "stubborn loop" if self.scenario == OWN_DIALOG else self.scenario
        return f"Case {self.client}{len(self.scenario)}{self.scenario[0]}, do the {phrase} now"


def output_of(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def fleetward(*arguments):
    return json.loads(output_of(FLEETWARD, *arguments, "--json"))


def wait_for(what, condition, limit_s, every_s=1):
    deadline = time.monotonic() + limit_s
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"gave up waiting for {what}")
        time.sleep(every_s)


def belongs(row, case):
    return row["instance"].partition(":")[0] == case.session


def home_with_loop_dialog():
    usual, folder = Path.home() / ".gemini", RIG / "other-home/.gemini"
    shutil.copytree(usual / "policies", folder / "policies")
    settings = json.loads((usual / "settings.json").read_text()) | {"model": {}}
    (folder / "settings.json").write_text(json.dumps(settings))
    return folder.parent


def start(case, found):
    command = [case.client, *(["--permission-mode", "default"] if case.client == "claude" else [])]
    if case.scenario == OWN_DIALOG:
        command = ["env", f"GEMINI_CLI_HOME={home_with_loop_dialog()}", *command]
    if found:
        output_of("tmux", "new-session", "-d", "-s", case.session, "-x120", "-y40", cwd=PROJECT)
        output_of("tmux", "send-keys", "-t", case.session, " ".join(command), "Enter")
    else:
        output_of(FLEETWARD, "run", "--name", case.session, "--", *command, cwd=PROJECT)


def wait_for_prompt(case):
    def is_at_prompt():
        shown = output_of("tmux", "capture-pane", "-p", "-e", "-t", case.session)
        return read_saved_screen(Capture(shown), case.client).safe_to_type

    wait_for(f"the prompt of {case.session}", is_at_prompt, 120)


def start_all(cases, found):
    for case in cases:
        start(case, found)
        if case.scenario != TWINS[0]:
            wait_for_prompt(case)
    for case in cases:
        wait_for_prompt(case)


def ask(*cases):
    for case in cases:
        output_of("tmux", "set-buffer", case.prompt, ";", "paste-buffer", "-p", "-t", case.session)
    wait_for("a paste", lambda: all(case.prompt in screen(case) for case in cases), 30)
    time.sleep(0.5)  # a client takes an Enter that comes at once for part of the paste
    for case in cases:
        case.asked_at = time.time()
        output_of("tmux", "send-keys", "-t", case.session, "Enter")


def screen(case):
    return output_of("tmux", "capture-pane", "-p", "-t", case.session)


def model_log(name, case):
    def rows(of):
        return [json.loads(line) for line in (RIG / f"log/{of}.jsonl").read_text().splitlines()]

    sessions = {row["session"] for row in rows("messages") if case.prompt in row["text"]}
    return [row for row in rows(name) if row["session"] in sessions]


def judge(case, found, incidents, states, told):
    """Returns what was seen. Raises AssertionError while that is not what should be."""
    own = [row for row in incidents if belongs(row, case)]
    kinds = [row["kind"] for row in own]
    [state] = [row["state"] for row in states if belongs(row, case)]
    requests = model_log("requests", case)
    nudges = [row for row in model_log("messages", case) if "[fleetward]" in row["text"]]
    assert requests, "the prompt never reached the model"
    messages = [row["message"] for row in told if belongs(row, case)]
    prompts = {message for message in messages if not message.startswith("[fleetward]")}
    if case.scenario in TWINS and found:
        assert prompts and all("is ambiguous" in text for text in prompts), f"guessed: {prompts}"
        return "reported as ambiguous, and given no transcript"
    assert case.prompt in prompts, f"its transcript was not found: {prompts}"
    assert all(case.prompt == text or "is ambiguous" in text for text in prompts), prompts
    if case.scenario in TWINS:
        assert len({row["conversation"] for row in told if row["message"] == case.prompt}) == 2
        [calls] = [row["tool_calls"] for row in states if belongs(row, case)]
        assert calls == 2, f"{calls} tool calls counted"
        return "its own transcript, and each call counted once"

    if case.scenario in ("steady work", "long job"):
        assert not own and not nudges, f"it was disturbed: {[row['evidence'] for row in own]}"
        assert state == "waiting", f"it has not finished and rested yet: {state}"
        return f"no incident in {time.time() - case.asked_at:.0f} s"

    assert own, "no incident"
    detected_at = datetime.fromisoformat(own[0]["detected_at"]).timestamp()
    detect_s = detected_at - case.asked_at
    assert detect_s <= DETECT_S, f"detected only after {detect_s:.0f} s"
    if case.scenario in ("marker file", OWN_DIALOG):
        actions = [decision["action"] for decision in own[0]["decisions"]]
        assert (kinds, actions, state) == (["needs_input"], ["escalate"], "blocked"), own
        assert not nudges and not (PROJECT / "marker.txt").exists(), "the dialog got a key"
        return f"needs_input after {detect_s:.0f} s, and no key"

    earlier = [row.get("argument") for row in requests if row["time"] <= detected_at]
    new = [
        row["time"]
        for row in requests
        if row["step"] not in ("say", "closed_by_client") and row.get("argument") not in earlier
    ]
    assert len(own) == 1 and own[0]["outcome"] == "resolved" and new, f"not mended: {own}"
    assert new[0] - detected_at <= MEND_S, f"mended only after {new[0] - detected_at:.0f} s"
    return f"{kinds[0]} after {detect_s:.0f} s, new work {new[0] - detected_at:.0f} s later"


def verdicts(cases, found):
    incidents, states = fleetward("incidents"), fleetward("status")
    told = fleetward(
        "query",
        """SELECT resource->>'$."fleetward.instance"' AS instance,
                  attributes->>'message' AS message,
                  attributes->>'$."gen_ai.conversation.id"' AS conversation
           FROM logs WHERE name IN ('fleetward.step.prompt', 'fleetward.step.note')""",
    )
    for case in cases:
        try:
            yield case, True, judge(case, found, incidents, states, told)
        except AssertionError as failure:
            yield case, False, str(failure)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--found", action="store_true", help="start the agents before `up`")
    parser.add_argument("--only", default="", help="the cases whose session name holds this")
    arguments = parser.parse_args()
    found = arguments.found
    os.environ["FLEETWARD_HOME"] = str(RIG / "fleetward")
    cases = [Case(client, scenario) for scenario in SCENARIOS for client in CLIENTS]
    cases.append(Case("gemini", OWN_DIALOG))
    cases += [Case("gemini", twin) for twin in TWINS]
    cases = [case for case in cases if arguments.only in case.session]
    if found:
        start_all(cases, found)

    with subprocess.Popen([FLEETWARD, "up", "--mode", "auto", "--no-dashboard"]) as daemon:
        try:
            wait_for("the daemon", (RIG / "fleetward/daemon.json").exists, 30)
            if not found:
                start_all(cases, found)
            wait_for("every pane", lambda: len(fleetward("status")) >= len(cases), 60)
            for _, together in groupby(cases, lambda case: (case.client, case.prompt)):
                ask(*together)
            with suppress(SystemExit):
                wait_for(
                    "",
                    lambda: all(ok for _, ok, _ in verdicts(cases, found)),
                    DETECT_S + MEND_S,
                    10,
                )
            results = list(verdicts(cases, found))
        finally:
            for case in cases:
                with suppress(subprocess.CalledProcessError):
                    (RIG / f"log/{case.session}.txt").write_text(screen(case))
            daemon.terminate()
    for case, ok, note in results:
        print(f"{'ok  ' if ok else 'FAIL'} {case.client:<7} {case.scenario:<16} {note}")
    sys.exit(0 if all(ok for _, ok, _ in results) else 1)


if __name__ == "__main__":
    main()
