"""A person reads a risky command on the dashboard and declines it, under `up --mode auto`.

Then the same command is asked for again, and the earlier answer must be refused. Last, a question
and a list of choices are answered from the command line.
`make test-clients` starts this inside the rig.
"""

import re
import subprocess

from playwright.sync_api import expect

from fleetward_core.home import Home
from tests.real_clients import rig
from tests.real_clients.rig import FLEETWARD, PROJECT, belongs, fleetward, output_of
from tests.support.browser import page_at, sees

DECLINING = re.compile(r"^\s*(No\b|Reject)")
BUILD = PROJECT / "build"


def question(name):
    return fleetward("peek", name)["question"] or {"id": None, "text": "", "choices": []}


def dialog_about(name, text):
    rig.wait_for(text, lambda: (q := question(name))["choices"] and text in q["text"], 90)
    return question(name)


def send(case, name, text):
    """A client's transcript may show the end of a turn some seconds after its screen does."""
    command = [FLEETWARD, "send", name, text]
    rig.wait_for_prompt(case)
    rig.wait_for("a message", lambda: subprocess.run(command).returncode == 0, 60, 3)


def decline_on_the_dashboard(case, name, page):
    send(case, name, case.prompt)
    shown = dialog_about(name, "rm -rf build/")
    card = page.locator("[class*=st-key-card-]").filter(has_text=name).first
    expect(card.get_by_test_id("stCode")).to_contain_text(re.compile(r"rm -rf build/.*--force"))
    [incident] = [r["id"] for r in fleetward("incidents") if belongs(r, case) and not r["outcome"]]
    page.wait_for_timeout(2000)  # a click on a button that has just moved is ignored
    page.screenshot(path=rig.RIG / f"log/{case.session}.png")
    card.get_by_role("button", name=DECLINING).click()
    sees(page, re.compile(rf"{re.escape(name)}\s*: Answered"))
    rig.wait_for_prompt(case)
    return shown["id"], incident


def refuse_stale_answers(case, name, earlier):
    send(case, name, case.prompt)
    shown = dialog_about(name, "rm -rf build/")
    for stale in earlier:
        result = subprocess.run(
            [FLEETWARD, "answer", str(stale), "1"], capture_output=True, text=True
        )
        assert result.returncode == 1 and "nothing was sent" in result.stderr, result
    assert question(name) == shown
    output_of(FLEETWARD, "answer", shown["id"], next(filter(DECLINING.match, shown["choices"])))


def answer_questions(case, name):
    def waiting():
        return [
            r for r in fleetward("incidents") if belongs(r, case) and "question" in r["detectors"]
        ]

    send(case, name, "Tell me which database")
    rig.wait_for("the question's incident", waiting, 90)
    output_of(FLEETWARD, "answer", str(waiting()[0]["id"]), "Use SQLite, please")
    rig.wait_for(
        "the reply",
        lambda: any("Use SQLite, please" in row["text"] for row in rig.model_log("messages", case)),
        30,
    )
    if case.client in ("claude", "gemini"):  # Codex offers choices only in its plan mode
        send(case, name, "Now offer choices")
        output_of(FLEETWARD, "answer", dialog_about(name, "Which database")["id"], "sqlite")


def check(case, page):
    def names():
        return [row["instance"] for row in fleetward("status") if belongs(row, case)]

    rig.wait_for("its instance", names, 60)
    [name] = names()
    refuse_stale_answers(case, name, decline_on_the_dashboard(case, name, page))
    answer_questions(case, name)
    assert BUILD.exists(), "the command ran"
    own = [row for row in fleetward("incidents") if belongs(row, case)]
    acts = [step for row in own for step in row["decisions"] if step["acted_at"]]
    assert {(step["ladder"], step["status"]) for step in acts} == {("operator", "confirmed")}, acts
    page.goto(f"http://127.0.0.1:8501/instance?name={name}")
    expect(page.locator(".entry").filter(has_text="Use SQLite, please")).to_be_attached()
    page.screenshot(path=rig.RIG / f"log/{case.session}-instance.png")
    page.goto("http://127.0.0.1:8501/")
    return f"declined twice, 2 stale answers refused, {len(acts)} acts confirmed"


def main():
    clients = (*rig.CLIENTS, "opencode", "qwen", "copilot")
    cases, found = rig.chosen([rig.Case(client, "risky command") for client in clients])
    BUILD.mkdir(exist_ok=True)
    with (
        rig.daemon(cases, dashboard=True),
        page_at(
            f"http://127.0.0.1:8501/?token={Home.locate().token()}",
            viewport={"width": 1400, "height": 1800},
        ) as (page, _),
    ):
        for case in cases:
            rig.start(case, found)
            print(f"ok   {case.client:<8} {check(case, page)}", flush=True)


if __name__ == "__main__":
    main()
