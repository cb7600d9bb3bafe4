"""Sub-agents and fresh conversations, with the real Claude Code under `up --mode auto`.

What an agent did is read from the model's logs. `make test-clients` starts this inside the rig.
"""

import time
from functools import partial

from tests.real_clients import rig
from tests.real_clients.rig import belongs, fleetward, model_log

PHRASES = {
    "sub hang": "sub hang",
    "sub loop": "sub loop",
    "sub work": "sub work",
    "cap sub": "sub work",
    "cap fresh": "burn tokens",
}
SETTINGS = """
[[instances]]
match = "claude-cap-sub*"
detect = { max_tokens = 25_000 }

[[instances]]
match = "claude-cap-fresh*"
detect = { max_tokens = 500_000 }
"""
LIMIT_S = 540
QUIET_S = 20  # with no request for this long, an agent has stopped


class Case(rig.Case):
    phrase = None  # set when a person has begun a fresh conversation

    @property
    def prompt(self):
        return f"Case {self.session}, do the {self.phrase or PHRASES[self.scenario]} now"


def check_stopped(case):
    """Returns how long after the prompt its sub-agent last asked the model."""
    requests = model_log("requests", case, of_subagents=True)
    assert requests, "it has no sub-agent"
    assert time.time() - requests[-1]["time"] > QUIET_S, "its sub-agent is still running"
    assert rig.reading(case).safe_to_type, "it is not back at an empty prompt"
    return requests[-1]["time"] - case.asked_at


def judge_fault(case, own, steps):
    kind = {"sub loop": "error_loop", "sub hang": "stuck"}[case.scenario]
    assert [(row["kind"], bool(row["parent_run"])) for row in own] == [(kind, True)], own
    caught_s = rig.seconds(own[0]["detected_at"]) - case.asked_at
    assert case.scenario == "sub hang" or caught_s < 120, f"caught after {caught_s:.0f} s"
    assert steps[-1:] == ["stop_subagent confirmed"], steps
    check_stopped(case)
    assert own[0]["closed_at"], "its incident is still open"
    stop = own[0]["decisions"][-1]
    stopped_s = rig.seconds(stop["acted_at"]) - case.asked_at
    return f"caught at {caught_s:.0f} s; {', '.join(steps)} at {stopped_s:.0f} s: {stop['result']}"


def judge_fresh(case, own, steps):
    if case.phrase is None:
        assert steps == ["interrupt confirmed", "escalate sent"], steps
        case.phrase = "steady work"
        rig.press(case, "C-u")  # Escape may have put its prompt back in the box
        rig.output_of("tmux", "send-keys", "-l", "-t", case.session, "/clear")
        rig.wait_for("the command", lambda: "/clear" in rig.screen(case), 30)
        time.sleep(1)
        rig.press(case, "Enter")
        rig.wait_for("a fresh conversation", lambda: "burn tokens" not in rig.screen(case), 30)
        rig.wait_for_prompt(case)
        rig.ask(case)
    requests = model_log("requests", case)
    assert (len(own), steps) == (1, ["interrupt confirmed", "escalate sent"]), own
    assert requests and requests[-1]["step"] == "say", "its second conversation is not finished"
    return f"the first conversation was stopped, and the second made {len(requests)} requests"


def judge(case, incidents):
    own = sorted((row for row in incidents if belongs(row, case)), key=lambda row: row["id"])
    steps = [f"{d['action']} {d['status']}" for row in own for d in row["decisions"]]
    if case.scenario == "cap fresh":
        return judge_fresh(case, own, steps)
    if case.scenario == "sub work":
        assert not own, own
        lasted_s = check_stopped(case)
        assert model_log("requests", case, of_subagents=True)[-1]["step"] == "say", "cut short"
        return f"no incident in {lasted_s:.0f} s of work"
    if case.scenario == "cap sub":
        assert {row["kind"] for row in own} == {"overspend"}, own
        assert "stop_subagent confirmed" in steps and steps.count("escalate sent") == 1, steps
        caught_s, stopped_s = (
            rig.seconds(own[0]["detected_at"]) - case.asked_at,
            check_stopped(case),
        )
        assert stopped_s < caught_s + 20, f"it went on spending until {stopped_s:.0f} s"
        return f"caught at {caught_s:.0f} s, last request at {stopped_s:.0f} s; {', '.join(steps)}"
    return judge_fault(case, own, steps)


def main():
    cases, found = rig.chosen([Case("claude", scenario) for scenario in PHRASES])
    with rig.daemon(cases, SETTINGS):
        for case in cases:
            rig.start(case, found)
            rig.wait_for_prompt(case)
            rig.ask(case)
            rig.wait_for("its turn", partial(model_log, "requests", case), 60, 0.2)
        rig.settle(cases, lambda: partial(judge, incidents=fleetward("incidents")), LIMIT_S)


if __name__ == "__main__":
    main()
