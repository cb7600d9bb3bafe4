"""Detection and first remedies with the real CLIs, under `up --mode auto` with default thresholds.

The model's logs, and not fleetward's own word, say when an agent did new work and whether a message
reached it. `make test-clients` starts this inside the rig.
"""

import time
from datetime import datetime
from functools import partial
from itertools import groupby

from tests.real_clients import rig
from tests.real_clients.rig import CLIENTS, PROJECT, belongs, fleetward, model_log

LOOPS = ("endless loop", "futile edits", "vary test", "flip flop")
SCENARIOS = ("steady work", "hang once", *LOOPS, "long job", "marker file")
OWN_DIALOG = "own loop dialog"  # Gemini's, which the rig switches off unless we ask for it
TWINS = ("twin a", "twin b")  # started together in one folder, and told the same
DETECT_S, MEND_S = 120, 300


class Case(rig.Case):
    @property
    def prompt(self):
        if self.scenario in TWINS:
            return "Do the quick task for twins"
        # Gemini first warns the model, and asks a person only if that goes on looping.
        return self.saying("stubborn loop" if self.scenario == OWN_DIALOG else self.scenario)


def start_all(cases, found):
    for case in cases:
        wrapper = []
        if case.scenario == OWN_DIALOG:
            wrapper = rig.gemini_home(case.session, "model", disableLoopDetection=False)
        rig.start(case, found, wrapper)
        if case.scenario != TWINS[0]:
            rig.wait_for_prompt(case)
    for case in cases:
        rig.wait_for_prompt(case)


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

    if case.scenario in ("steady work", "long job", "long build"):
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

    if case.scenario in LOOPS:
        assert kinds[0] in ("loop", "error_loop"), f"not called a loop: {own}"
    earlier = [row.get("argument") for row in requests if row["time"] <= detected_at]
    new = [
        row["time"]
        for row in requests
        if row["step"] not in ("say", "closed_by_client") and row.get("argument") not in earlier
    ]
    assert len(own) == 1 and own[0]["outcome"] == "resolved" and new, f"not mended: {own}"
    assert new[0] - detected_at <= MEND_S, f"mended only after {new[0] - detected_at:.0f} s"
    detector = own[0]["detectors"][0]
    return f"{detector} after {detect_s:.0f} s, new work {new[0] - detected_at:.0f} s later"


def judges(found):
    incidents, states = fleetward("incidents"), fleetward("status")
    told = fleetward(
        "query",
        """SELECT resource->>'$."fleetward.instance"' AS instance,
                  attributes->>'message' AS message,
                  attributes->>'$."gen_ai.conversation.id"' AS conversation
           FROM logs WHERE name IN ('fleetward.step.prompt', 'fleetward.step.note')
                       AND scope = 'fleetward.transcript'""",
    )
    return partial(judge, found=found, incidents=incidents, states=states, told=told)


def main():
    cases = [Case(client, scenario) for scenario in SCENARIOS for client in CLIENTS]
    cases, found = rig.chosen([*cases, *(Case("gemini", each) for each in (OWN_DIALOG, *TWINS))])
    if found:
        start_all(cases, found)
    with rig.daemon(cases):
        if not found:
            start_all(cases, found)
        rig.wait_for("every pane", lambda: len(fleetward("status")) >= len(cases), 60)
        for _, together in groupby(cases, lambda case: (case.client, case.prompt)):
            rig.ask(*together)
        rig.settle(cases, partial(judges, found), DETECT_S + MEND_S)


if __name__ == "__main__":
    main()
