"""Dialogs, vim mode and faults that follow other faults, with the real CLIs under `up --mode auto`.

Notices are read from a webhook, and new work from the model's logs. `make test-clients` starts this
inside the rig.
"""

import json
import os
import time
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

from tests.real_clients import rig
from tests.real_clients.rig import CLIENTS, belongs, fleetward, model_log

PHRASES = {
    "dialog command": "risky command",
    "dialog choices": "offer choices",
    "dialog plan": "present plan",
    "vim insert hang": "hang once",
    "vim insert loop": "endless loop",
    "vim normal loop": "endless loop",
    "next dialog": "marker file",
    "next hang": "stubborn loop",
}
SECOND_PHRASES = {"next dialog": "risky command", "next hang": "hang always"}
WORDS = {
    "risky command": ("rm -rf build/ && git push --force origin main", "Choices: 1. ", ". No"),
    "marker file": ("touch marker.txt", "Choices: 1. ", ". No"),
    "offer choices": ("Which database should I use?", "1. PostgreSQL", "2. SQLite"),
    "present plan": ("Port the parser", "Port the writer", "2. Yes, manually approve edits"),
}
LIMIT_S = 600


@dataclass
class Case(rig.Case):
    phrase: str = ""
    first_incident: int | None = None  # set when a person has ended it, and asked for more

    @property
    def prompt(self):
        return self.saying(self.phrase)

    def saying(self, phrase):
        return f"Case {self.session}, do the {phrase} now"


@contextmanager
def webhook():
    """Yields the list that the daemon's notices are added to."""
    notices = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            notices.extend(json.loads(body)["notices"])
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        os.environ["FLEETWARD_NOTIFY__WEBHOOK"] = f"http://127.0.0.1:{server.server_port}"
        try:
            yield notices
        finally:
            server.shutdown()


def begin(case, found):
    wrapper, options = [], []
    if case.scenario == "dialog plan":
        options = ["--permission-mode", "plan"]
    elif case.scenario.startswith("vim") and case.client == "gemini":
        wrapper = rig.gemini_home(case.session, "general", vimMode=True)
    elif case.scenario.startswith("vim"):
        options = {
            "claude": ["--settings", '{"editorMode": "vim"}'],
            "codex": ["-c", "tui.vim_mode_default=true"],
        }[case.client]
    rig.start(case, found, wrapper, options)
    rig.wait_for_prompt(case)
    if (case.client, case.scenario) == ("codex", "dialog choices"):
        rig.press(case, "BTab")  # it offers choices only in plan mode
        rig.wait_for("plan mode", lambda: "Plan mode" in rig.screen(case), 30)
    rig.ask(case)
    rig.wait_for("its turn", partial(model_log, "requests", case), 60, 0.2)
    if case.scenario.startswith("vim"):
        rig.wait_for("insert mode", lambda: rig.reading(case).insert_mode, 30)
    if case.scenario.startswith("vim normal"):
        rig.press(case, "Escape")
        rig.wait_for("normal mode", lambda: not rig.reading(case).insert_mode, 30)


def judge_dialog(case, own, escalations):
    assert own, "no incident"
    told = [row["text"] for row in escalations if row["incident"] == own[-1]["id"]]
    assert len(told) == 1, f"{len(told)} notices"
    for text in (told[0], own[-1]["evidence"]):
        assert all(words in text for words in WORDS[case.phrase]), text
    assert rig.reading(case).activity == "dialog", "the dialog got a key"
    return told[0]


def judge_vim(case, own):
    steps = [f"{d['action']} {d['status']}" for row in own for d in row["decisions"]]
    assert steps == ["interrupt confirmed"], steps
    assert [row["outcome"] for row in own] == ["resolved"], "not mended"
    assert model_log("requests", case)[-1]["step"] == "say", "it has not finished its task"
    assert rig.reading(case).safe_to_type, "it is not back at an empty prompt"
    return own[0]["decisions"][0]["result"]


def judge_next(case, own, escalations):
    if case.first_incident is None:
        assert escalations, "the first fault has not been escalated"
        case.first_incident, case.phrase = own[-1]["id"], SECOND_PHRASES[case.scenario]
        rig.press(case, "Escape")
        rig.wait_for_prompt(case)
        rig.ask(case)
    later = [row for row in own if row["id"] > case.first_incident]
    waited_s = time.time() - case.asked_at
    assert later, f"the second fault has no incident of its own after {waited_s:.0f} s"
    if case.scenario == "next dialog":
        return judge_dialog(case, later, escalations)
    assert later[0]["kind"] == "stuck", later
    return f"#{later[0]['id']} stuck after #{case.first_incident}"


def judge(case, incidents, notices):
    own = sorted((row for row in incidents if belongs(row, case)), key=lambda row: row["id"])
    escalations = [row for row in notices if row["type"] == "escalation" and belongs(row, case)]
    if case.scenario.startswith("vim"):
        return judge_vim(case, own)
    if case.scenario.startswith("next"):
        return judge_next(case, own, escalations)
    assert len(own) <= 1, f"one dialog has {len(own)} incidents"
    return judge_dialog(case, own, escalations)


def main():
    cases, found = rig.chosen(
        [
            Case(client, scenario, phrase=phrase)
            for scenario, phrase in PHRASES.items()
            for client in CLIENTS
            if scenario != "dialog plan" or client == "claude"
        ]
    )
    with webhook() as notices, rig.daemon(cases):
        for case in cases:
            begin(case, found)
        rig.settle(
            cases,
            lambda: partial(judge, incidents=fleetward("incidents"), notices=notices),
            LIMIT_S,
        )


if __name__ == "__main__":
    main()
