"""Checks the integration against a Madrox that is already running, with default settings.

Start Madrox inside the rig, and then this program with its address. It spawns its own agents, and
touches no other.
"""

import argparse
import time
from dataclasses import dataclass
from functools import partial

from fleetward.integrations.madrox.api import MadroxApi
from fleetward.integrations.madrox.names import instance_of
from tests.real_clients import rig
from tests.real_clients.rig import Case, fleetward, model_log

LIMIT_S = 240
QUIET_S = 30  # in which a false crash would have shown


@dataclass
class Spawned(Case):
    id: str = ""
    suspended_at: float = 0.0


CASES = [
    Spawned("claude", "long job"),  # Madrox suspends it in mid-turn
    Spawned("claude", "endless loop"),
    Spawned("codex", "endless loop"),
    Spawned("claude", "hang once"),
    Spawned("claude", "bad option"),
]


def start(api, case):
    exits = {"initial_prompt": "--no-such-option"} if case.scenario == "bad option" else {}
    model = rig.CODEX_MODEL if case.client == "codex" else None
    case.id = api.use(f"spawn_{case.client}", name=case.session, model=model, **exits)[
        "instance_id"
    ]
    case.asked_at = time.time()
    if exits:
        return
    [agent] = [each for each in api.agents() if each.id == case.id]
    rig.wait_for("its prompt", lambda: api.screen(agent)[0].safe_to_type, 60)
    case.asked_at = time.time()
    api.use("send_to_instance", instance_id=case.id, message=case.prompt, wait_for_response=False)
    time.sleep(2)
    if api.screen(agent)[0].draft:  # Codex can take Madrox's Enter for part of a paste
        print(f"{case.session}: Madrox left its own message in the box")
        rig.output_of("tmux", "send-keys", "-t", f"madrox-{case.id}:", "Enter")
    rig.wait_for("its turn", partial(model_log, "messages", case), 60)
    if case.scenario == "long job":
        rig.wait_for(
            "fleetward to see it work", lambda: status_of(case)["activity"] == "working", 60
        )
        api.use("suspend_instance", instance_id=case.id)
        case.suspended_at = time.time()


def status_of(case):
    own = (row for row in fleetward("status", "--all") if row["instance"] == instance_of(case.id))
    return next(own, {"activity": None})


def judge(case, incidents, is_remote):
    status = status_of(case)
    own = [row for row in incidents if row["instance"] == instance_of(case.id)]
    steps = [f"{d['action']} {d['status']}: {d['result']}" for row in own for d in row["decisions"]]
    assert status.get("role") == case.session, status
    if case.scenario == "long job":
        assert time.time() - case.suspended_at > QUIET_S, "too early to tell"
        assert (own, status["state"]) == ([], "finished"), (own, status)
        return "suspended, with no incident"
    assert len(own) == 1, own
    if case.scenario == "bad option":
        assert (own[0]["kind"], own[0]["decisions"][-1]["action"]) == ("crashed", "escalate"), own
    else:
        assert own[0]["outcome"] == "resolved", own
        assert [d["status"] for d in own[0]["decisions"]] == ["confirmed"], steps
        assert status["task"] == case.prompt or is_remote, status["task"]
    named_s = rig.seconds(own[0]["detected_at"]) - case.asked_at
    return f"{own[0]['kind']} after {named_s:.0f} s; {steps[0]}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="such as http://127.0.0.1:8001")
    parser.add_argument("--remote", action="store_true", help="watch through its API alone")
    parser.add_argument("--only", default="", help="the cases whose name holds this")
    arguments = parser.parse_args()
    api, settings = MadroxApi(arguments.url), f'[madrox]\nurl = "{arguments.url}"\n'
    cases = [case for case in CASES if arguments.only in case.session]
    if arguments.remote:  # a screen alone does not show a loop
        cases = [case for case in cases if case.scenario != "endless loop"]
        settings = f'tmux_socket = "{rig.RIG}/no-tmux"\nsources.transcripts = false\n{settings}'
    api.agents()
    with rig.daemon([], settings):
        try:
            for case in cases:
                start(api, case)
            verdicts = partial(judge, is_remote=arguments.remote)
            rig.settle(cases, lambda: partial(verdicts, incidents=fleetward("incidents")), LIMIT_S)
        finally:
            print(rig.output_of(rig.FLEETWARD, "status", "--all"))
            for case in filter(lambda case: case.id, cases):
                api.use("terminate_instance", instance_id=case.id, force=True)


if __name__ == "__main__":
    main()
