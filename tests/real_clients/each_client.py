"""The least that every client must get, under `up --mode auto` with the default settings.

A loop is mended, a long build is left alone, a dialog gets no key, and a killed agent is resumed.
`make test-clients` starts this inside the rig.
"""

from functools import partial

from tests.real_clients import detection, remedies, rig
from tests.real_clients.rig import belongs, fleetward, model_log

EVERY = ("endless loop", "long build", "marker file", "killed")
KILLED_HANGING = "hang always"
SCENARIOS = {
    "codex": EVERY,
    "opencode": EVERY,
    # It stops an exact loop with a dialog of its own, and refuses the long build's `sleep`.
    "qwen": (detection.OWN_DIALOG, "vary test", "marker file", "killed"),
    "copilot": EVERY,
    "pi": ("endless loop", "long build"),  # it asks for no permission, and cannot be resumed
    "aider": ("hang once", "marker file", KILLED_HANGING),  # it runs no command unasked
}
OPTIONS = {
    "qwen": ["--allowed-tools=run_shell_command(date)"],  # a recovery runs it
    "aider": ["--chat-history-file", ".aider.{}.md"],  # they share a repository
}


def judge_without_tools(case, incidents):
    """Its next command waits for a person, so a remedy has worked once the model has answered."""
    own = [row for row in incidents if belongs(row, case)]
    step = "restart" if case.scenario == KILLED_HANGING else "interrupt"
    steps = [(one["action"], one["status"]) for row in own[:1] for one in row["decisions"]]
    assert steps[:1] == [(step, "confirmed")], own
    told = fleetward(
        "query", "SELECT instance, kind, run FROM events WHERE kind IN ('prompt', 'nudge')"
    )
    told = [row for row in told if belongs(row, case)]
    assert [row["kind"] for row in told] == ["prompt", "nudge"], told
    assert told[0]["run"] == told[1]["run"], "another conversation"
    assert own[-1]["kind"] == "needs_input", f"the model has not answered: {own}"
    return f"{step} confirmed, and the model answered in the same conversation"


def judge(case, judge_detection, incidents, states):
    if case.client == "aider" and case.scenario != "marker file":
        return judge_without_tools(case, incidents)
    if case.scenario == "killed":
        return remedies.judge(case, incidents)
    note = judge_detection(case)
    if case.scenario == "endless loop":
        calls = [row["argument"] for row in model_log("requests", case) if row["step"] == "shell"]
        [state] = [row for row in states if belongs(row, case)]
        counted = state["tool_calls"], state["tool_failures"]
        made = len(calls), calls.count("cat missing.txt")
        # The interrupt may have come before the last failing call ran.
        assert counted in (made, (made[0] - 1, made[1] - 1), (made[0], made[1] - 1)), (
            counted,
            made,
        )
        note += f"; {counted[1]} of {counted[0]} calls failed"
    return note


def judges(found):
    return partial(
        judge,
        judge_detection=detection.judges(found),
        incidents=fleetward("incidents"),
        states=fleetward("status"),
    )


def main():
    cases, found = rig.chosen(
        [
            (remedies.Case if scenario == "killed" else detection.Case)(client, scenario)
            for client, scenarios in SCENARIOS.items()
            for scenario in scenarios
        ]
    )
    with rig.daemon(cases):
        for case in cases:
            options = [word.format(case.session) for word in OPTIONS.get(case.client, ())]
            rig.start(case, found, options=options)
            rig.wait_for_prompt(case)
            rig.ask(case)
            if case.scenario == "killed":
                remedies.kill(case)
            elif case.scenario == KILLED_HANGING:
                remedies.kill(case, after="prompt")
        rig.settle(cases, partial(judges, found), 330)


if __name__ == "__main__":
    main()
