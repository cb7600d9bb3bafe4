"""Reports and listens under the given names for a moment. Prints whether all was stored."""

import sys
import time

import fleetward_sdk as fleetward

stored = []
for name in sys.argv[1:]:
    with fleetward.Handlers(name, message=print), fleetward.Instance(name) as agent:
        for _ in range(2):
            with agent.turn("Look"), agent.tool("read", {"path": "a"}) as call:
                call.result = "text"
            stored.append(agent.flush(30))
        time.sleep(0.1)  # for the first poll; its failure may or may not come first
print(all(stored))
