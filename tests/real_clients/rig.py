"""Drives the real clients inside the rig, whose model logs what it was sent and answered."""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path

from fleetward_collector.clients import profiles
from fleetward_terminal.capture import Capture
from fleetward_terminal.screen import read_saved_screen

FLEETWARD = str(Path(sys.executable).with_name("fleetward"))
RIG = Path("/tmp/demo")
PROJECT = RIG / "project"

CLIENTS = ("claude", "codex", "gemini")
CODEX_MODEL = "gpt-6.3-astra"  # uses code mode, like all but one in its catalogue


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
        return self.saying(self.scenario)

    def saying(self, phrase):
        """The model tells sessions apart by what they were asked."""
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


def seconds(iso_time):
    return datetime.fromisoformat(iso_time).timestamp()


def belongs(row, case):
    return row["instance"].partition(":")[0] == case.session


def reading(case):
    shown = output_of("tmux", "capture-pane", "-p", "-e", "-t", case.session)
    return read_saved_screen(Capture(shown), case.client, profiles())


def wait_for_prompt(case):
    wait_for(f"the prompt of {case.session}", lambda: reading(case).safe_to_type, 120)


def press(case, key):
    output_of("tmux", "send-keys", "-t", case.session, key)


def ask(*cases):
    for case in cases:
        output_of("tmux", "set-buffer", case.prompt, ";", "paste-buffer", "-p", "-t", case.session)
    wait_for("a paste", lambda: all(case.prompt in screen(case) for case in cases), 30)
    time.sleep(0.5)  # a client takes an Enter that comes at once for part of the paste
    for case in cases:
        case.asked_at = time.time()
        press(case, "Enter")


def screen(case):
    return output_of("tmux", "capture-pane", "-p", "-t", case.session)


def model_log(name, case, of_subagents=False):
    def rows(of):
        return [json.loads(line) for line in (RIG / f"log/{of}.jsonl").read_text().splitlines()]

    sessions = {row["session"] for row in rows("messages") if case.prompt in row["text"]}
    if of_subagents:
        own = tuple(f"{session}/" for session in sessions)
        return [row for row in rows(name) if str(row["session"]).startswith(own)]
    return [row for row in rows(name) if row["session"] in sessions]


def gemini_home(name, section, **changes):
    """A wrapper that starts Gemini with other settings than the rig's."""
    usual, folder = Path.home() / ".gemini", RIG / f"home-{name}/.gemini"
    shutil.copytree(usual / "policies", folder / "policies")
    settings = json.loads((usual / "settings.json").read_text())
    settings[section] |= changes
    (folder / "settings.json").write_text(json.dumps(settings))
    return ["env", f"GEMINI_CLI_HOME={folder.parent}"]


def start(case, found, wrapper=(), options=(), until=None):
    if case.client == "claude" and "--permission-mode" not in options:
        options = ["--permission-mode", "default", *options]
    if case.client == "codex" and "-m" not in options:
        options = ["-m", CODEX_MODEL, *options]
    # A Codex that shares its server with others is never restarted.
    command = [*wrapper, case.client, *options, *["--no-daemon"] * (case.client == "codex")]
    if found:
        output_of("tmux", "new-session", "-d", "-s", case.session, "-x120", "-y40", cwd=PROJECT)
        output_of("tmux", "send-keys", "-t", case.session, shlex.join(command), "Enter")
    else:
        check = ["--until", until] if until else []
        output_of(FLEETWARD, "run", "--name", case.session, *check, "--", *command, cwd=PROJECT)


@contextmanager
def daemon(cases, settings="", dashboard=False):
    """Leaves each case's last screen beside the model's logs."""
    os.environ |= {"FLEETWARD_HOME": str(RIG / "fleetward"), "FLEETWARD_ACT__KEEP_AWAKE": "false"}
    config = RIG / "fleetward.toml"
    config.write_text(settings)
    command = [FLEETWARD, "up", "--mode", "auto", "--config", config]
    command += ["--no-dashboard"] * (not dashboard)
    with subprocess.Popen(command) as process:
        try:
            wait_for("the daemon", (RIG / "fleetward/daemon.json").exists, 30)
            status = partial(subprocess.run, [FLEETWARD, "status"], capture_output=True)
            wait_for("its API", lambda: status().returncode == 0, 120)
            yield
        finally:
            for case in cases:
                with suppress(subprocess.CalledProcessError):
                    (RIG / f"log/{case.session}.txt").write_text(screen(case))
            process.terminate()


def settle(cases, judges, limit_s):
    """Until every case is as it should be, or time is up. Prints the verdicts, and exits by them.

    `judges` gives a function that returns what was seen of a case, or raises AssertionError.
    """
    deadline = time.monotonic() + limit_s
    while True:
        judge, lines = judges(), []
        for case in cases:
            try:
                verdict, note = "ok  ", judge(case)
            except AssertionError as failure:
                verdict, note = "FAIL", str(failure)
            lines.append(f"{verdict} {case.client:<7} {case.scenario:<16} {note}")
        passed = all(line.startswith("ok") for line in lines)
        if passed or time.monotonic() > deadline:
            print("\n".join(lines))
            sys.exit(0 if passed else 1)
        time.sleep(10)


def chosen(cases):
    """The cases that the command line asks for, and whether they are to be found in their panes."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--found", action="store_true", help="start the agents without `run`")
    parser.add_argument(
        "--only", default="", help="the cases whose session name matches this pattern"
    )
    arguments = parser.parse_args()
    return [case for case in cases if re.search(arguments.only, case.session)], arguments.found
