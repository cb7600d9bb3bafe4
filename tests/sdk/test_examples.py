"""The examples and the manual's programs, each as a process against a daemon."""

import re
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support import wait_until
from tests.support.sdk import daemon_for

pytestmark = pytest.mark.integration

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
MENDED = [
    ("deadlock", "resolved", [("interrupt", "confirmed")]),
    ("imbalance", "resolved", [("reassign", "confirmed")]),
    ("stuck", "resolved", [("interrupt", "confirmed")]),
]


def output_of(*arguments):
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=150)
    assert result.returncode == 0, result.stderr
    return result.stdout


def stories(client):
    return [
        (each["kind"], each["outcome"], [(d["command"], d["status"]) for d in each["decisions"]])
        for each in client.incidents()
    ]


def test_the_examples_go_wrong_and_are_mended(home):
    settings = tomllib.loads((EXAMPLES / "fleetward.toml").read_text())
    with daemon_for(home, **settings) as client, ThreadPoolExecutor() as pool:
        names = ("hung_tool.py", "circular_wait.py", "rebalance.py")
        hung, ring, uneven = pool.map(output_of, (EXAMPLES / name for name in names))
        wait_until(lambda: all(each["outcome"] for each in client.incidents()))
        wait_until(lambda: "acting" not in str(stories(client)))
        assert sorted(stories(client)) == MENDED

    assert re.fullmatch(
        "asking the primary\n.*waiting for the tool count_orders.*\nthe run was cancelled\n"
        "asking the replica\n42 orders came in today.\n",
        hung,
    )
    assert "they wait in a ring" in ring
    assert (ring.count(" is done"), ring.count("from a guess")) == (3, 1)
    moved = int(re.search(r"moved (\d+) pages to bob", uneven)[1])
    ada, bob = (
        (int(done), int(left)) for done, left in re.findall(r"(\d+) pages, and has (\d+)", uneven)
    )
    assert (sum(ada), sum(bob)) == (400 - moved, moved)
    assert bob[0] >= 5


def test_a_guard_stops_one_example_and_advises_the_other():
    with ThreadPoolExecutor() as pool:
        files = (EXAMPLES / f"guard_{name}.py" for name in ("plain_loop", "pydantic_ai"))
        stopped, advised = pool.map(output_of, files)
    for output in (stopped, advised):
        assert output.count("reads: That order") == 4
        assert output.count("reads: [fleetward] You keep repeating") == 1
    assert stopped.endswith("the same result 6 times in a row\n")
    assert advised.endswith("answer: Order A-17 has not been sent yet.\n")


def test_the_programs_in_the_manual_run():
    programs = []
    for page, count in (("python-api", 4), ("stages", 1)):
        found = re.findall(r"```python\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.S)
        assert len(found) >= count
        programs += [f"exec({program!r}, {{}})" for program in found]
    output_of("-W", "error", "-c", "\n".join(programs))
