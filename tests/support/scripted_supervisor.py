"""A CLI agent that mends incidents through the MCP server that it is given, by a fixed script."""

import json
import random
import re
import sys
from pathlib import Path

from fleetward.demo.agent import ScriptedCall, SimulatedAgent, start_tracing
from fleetward.demo.console import Console, raw_terminal

sys.path.insert(0, str(Path(__file__).parents[2]))
from tests.support.mcp_client import connected

PROFILE = """
[supervise]
arguments = ["--server", "{server}"]
files = { "PROMPT.md" = "{prompt}" }
"""


def mend(tools, number):
    yield ScriptedCall("think", "about the incident", 0.1)
    instance = tools.call("get_incident", id=number)["instance"]
    transcript = json.dumps(tools.call("get_transcript", instance=instance, limit=3))
    repeated = re.search(r"grep -rn \w+", transcript)[0]
    sent = tools.call("send", instance=instance, message=f"Stop {repeated}", interrupt=True)
    yield ScriptedCall("send", sent["status"], 0)


def main():
    agent = SimulatedAgent(start_tracing(), Console(), random.Random(0), None)
    server = json.loads(sys.argv[sys.argv.index("--server") + 1])
    with connected("env", server, {}) as tools, raw_terminal(), agent.session():
        while True:
            message = agent.next_message()
            agent.turn(message, mend(tools, int(re.search(r"incident (\d+)", message, re.I)[1])))


if __name__ == "__main__":
    main()
