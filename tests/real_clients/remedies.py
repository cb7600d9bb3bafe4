"""The later remedies with the real CLIs, under `up --mode auto` with default settings.

`make test-clients` starts this inside the rig.
"""

import time
from contextlib import suppress
from functools import partial

import psutil

from fleetward_collector.clients import profiles
from fleetward_terminal.processes import ProcessTable
from tests.real_clients import rig
from tests.real_clients.rig import CLIENTS, belongs, fleetward, model_log

PHRASES = {
    "stubborn loop": "stubborn loop",
    "limit once": "limit once",
    "draft": "endless loop",
    "killed": "steady work",
}
DRAFT = "and while you are at it"
LIMIT_S = 420


class Case(rig.Case):
    killed_at = conversation = None

    @property
    def prompt(self):
        return self.saying(PHRASES[self.scenario])


def conversations(case, since=0, kind="tool_call"):
    rows = fleetward(
        "query",
        f"""SELECT DISTINCT instance, conversation FROM events
            WHERE kind = '{kind}' AND occurred_at > to_timestamp({since})""",
    )
    return [row["conversation"] for row in rows if belongs(row, case)]


def kill(case, after="tool_call"):
    rig.wait_for(f"the work of {case.session}", lambda: conversations(case, kind=after), 90)
    [case.conversation] = conversations(case, kind=after)
    pane = rig.output_of("tmux", "display-message", "-p", "-t", case.session, "#{pane_pid}")
    agent = ProcessTable().find_agent(int(pane), profiles()).process
    case.killed_at = time.time()
    for process in (agent, *agent.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            process.kill()


def judge(case, incidents):
    own = [row for row in incidents if belongs(row, case)]
    steps = [f"{d['action']} {d['status']}" for row in own for d in row["decisions"]]
    told = [row for row in model_log("messages", case) if "[fleetward]" in row["text"]]
    course = ", ".join(steps) or "no action"
    if case.scenario == "killed":
        assert (steps, [row["outcome"] for row in own]) == (["restart confirmed"], ["resolved"]), (
            own
        )
        assert conversations(case, case.killed_at) == [case.conversation], "another conversation"
        return f"{course}, and new work in the same conversation"
    if case.scenario == "stubborn loop":
        assert steps[:1] + steps[-1:] == ["interrupt confirmed", "escalate sent"], steps
        assert told and [row["outcome"] for row in own] == [None], f"taken for mended: {own}"
        return course
    if case.scenario == "draft":
        assert steps == ["interrupt refused", "escalate sent"], steps
        assert not told and rig.screen(case).count(DRAFT) == 1, "the draft was touched"
        return f"{course}, and the draft is intact"
    requests = model_log("requests", case)
    assert requests and requests[0]["step"] == "error", "it was not limited"
    assert requests[-1]["step"] == "say", "it has not finished its task"
    # A message that waits for the limit to pass expires if the client gets through by itself.
    assert steps in ([], ["intervene confirmed"], ["intervene expired"]), steps
    assert all(row["closed_at"] for row in own), own
    return f"{course}; finished {requests[-1]['time'] - case.asked_at:.0f} s after the limit"


def main():
    cases, found = rig.chosen([Case(client, each) for each in PHRASES for client in CLIENTS])
    with rig.daemon(cases):
        for case in cases:
            rig.start(case, found)
            rig.wait_for_prompt(case)
            # One by one: a Gemini that starts would delete another's chat while that is empty.
            rig.ask(case)
            rig.wait_for("its turn", partial(model_log, "requests", case), 60, 0.2)
            if case.scenario == "draft":
                rig.output_of("tmux", "send-keys", "-l", "-t", case.session, DRAFT)
            elif case.scenario == "killed":
                kill(case)
        rig.settle(cases, lambda: partial(judge, incidents=fleetward("incidents")), LIMIT_S)


if __name__ == "__main__":
    main()
