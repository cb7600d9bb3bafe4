"""Measures what a guard adds to a tool call, in CPU time.

python -m benchmarks.guard
"""

import itertools
import statistics
import time

from fleetward_sdk import Guard

CALLS, ROUNDS = 1000, 15
LINE = "The order was packed in the north depot and is waiting for a courier.\n"
TESTS = "tests/test_api.py::test_orders PASSED\n"
CASES = {
    "a short result": ({"query": "open orders"}, "3 orders are open"),
    "JSON of 10 rows": ({"table": "orders"}, [{"id": n, "state": "packed"} for n in range(10)]),
    "1 kB of text": ({"path": "notes/depot.txt"}, LINE * 15),
    "1 kB from a shell": ({"command": "pytest -v"}, TESTS * 26 + "26 passed in 0.2s"),
    "100 kB of text": ({"path": "notes/depot.txt"}, LINE * 1500),
}


def microseconds(arguments, result):
    """Each call has a word of its own, so that none is a repeat."""
    tool = Guard(report=False).tool(lambda **_: result)
    words = map("".join, itertools.product("ghijklmnopqrstuvwxyz", repeat=4))
    rounds = []
    for _ in range(ROUNDS):
        began = time.thread_time()
        for word in itertools.islice(words, CALLS):
            assert tool(**arguments, word=word) is result
        rounds.append(time.thread_time() - began)
    return 1e6 * statistics.median(rounds) / CALLS


if __name__ == "__main__":
    for name, case in CASES.items():
        print(f"{name:20} {microseconds(*case):6.0f} µs a call")
