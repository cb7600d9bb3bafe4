"""Real CLIs that stop before they are done, under `up --mode auto` with default settings.

`make test-clients` starts this inside the rig.
"""

from functools import partial

from tests.real_clients import rig
from tests.real_clients.rig import Case, belongs, fleetward, model_log

LIMIT_S = 400
CASES = [
    Case("claude", "stop early"),
    Case("codex", "stop early"),
    Case("gemini", "stop early"),
    Case("claude", "quick task"),
    Case("claude", "give up"),
    Case("codex", "give up"),
    Case("gemini", "give up"),
]


def check_for(case):
    """The scripted model mends nothing, so one check passes at its second run, and one never."""
    return {
        "stop early": f"test -e ../{case.session} || ! touch ../{case.session}",
        "quick task": "python3 -m unittest test_shop",
    }.get(case.scenario)


def judge(case, incidents):
    own = sorted((row for row in incidents if belongs(row, case)), key=lambda row: row["id"])
    steps = [f"{d['action']} {d['status']}" for row in own for d in row["decisions"]]
    told = [row for row in model_log("messages", case) if "[fleetward]" in row["text"]]
    assert {row["kind"] for row in own} == {"unfinished"}, own
    if case.scenario == "give up":
        assert (steps, told) == (["escalate sent"], []), own
        assert "not able to get the tests passing" in own[0]["evidence"], own
    elif case.scenario == "stop early":
        assert (steps, len(told)) == (["intervene confirmed"], 1), own
        assert own[0]["outcome"] == "resolved", own
    else:
        assert (steps, len(told)) == ([*5 * ["intervene confirmed"], "escalate sent"], 5), steps
    named_s = rig.seconds(own[0]["detected_at"]) - case.asked_at
    return f"named after {named_s:.0f} s; {', '.join(steps)}: {own[-1]['evidence']}"


def main():
    cases, _ = rig.chosen(CASES)
    with rig.daemon(cases):
        for case in cases:
            rig.start(case, found=False, until=check_for(case))
            rig.wait_for_prompt(case)
            rig.ask(case)
            rig.wait_for("its turn", partial(model_log, "requests", case), 60, 0.2)
        rig.settle(cases, lambda: partial(judge, incidents=fleetward("incidents")), LIMIT_S)


if __name__ == "__main__":
    main()
