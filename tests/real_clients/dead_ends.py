"""A full context with the real CLIs, under `up --mode auto` with default settings.

`make test-clients` starts this inside the rig.
"""

from functools import partial

from tests.real_clients import rig
from tests.real_clients.rig import CLIENTS, Case, belongs, fleetward, model_log

LIMIT_S = 120


def judge(case, incidents):
    own = sorted((row for row in incidents if belongs(row, case)), key=lambda row: row["id"])
    steps = [f"{d['action']} {d['status']}" for row in own for d in row["decisions"]]
    told = [row for row in model_log("messages", case) if "[fleetward]" in row["text"]]
    assert {row["kind"] for row in own} == {"needs_input"}, own
    assert own[0]["evidence"].startswith("its context is full: "), own[0]["evidence"]
    if case.client == "claude":  # the scripted model writes no summary that this client takes
        assert steps == ["compact unconfirmed", "escalate sent"], own
        assert not told, "it was sent a message that could only fail"
    else:
        assert steps == ["compact confirmed"], own
        assert ([row["outcome"] for row in own], len(told)) == (["resolved"], 1), own
    named_s = rig.seconds(own[0]["detected_at"]) - case.asked_at
    return f"named after {named_s:.0f} s; {', '.join(steps)}: {own[0]['decisions'][0]['result']}"


def main():
    cases, found = rig.chosen([Case(client, "context full") for client in CLIENTS])
    with rig.daemon(cases):
        for case in cases:
            rig.start(case, found)
            rig.wait_for_prompt(case)
            rig.ask(case)
            rig.wait_for("its turn", partial(model_log, "requests", case), 60, 0.2)
        rig.settle(cases, lambda: partial(judge, incidents=fleetward("incidents")), LIMIT_S)


if __name__ == "__main__":
    main()
