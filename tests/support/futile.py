"""Stories of calls that differ from each other and get nowhere, to add to a `Scenario`."""

from fleetward_collector.fingerprints import fingerprints
from fleetward_core.events import EventKind, Phase

TEST = "python -m unittest 2>&1 | tail"
FAILING = "FAIL: test_total (shop.Test)\nAssertionError: 400 != 450\n\nFAILED (failures=1)\n"


def word(number):
    """Letters, because calls that differ only in a number count as the same."""
    return "x" + "".join(chr(97 + int(digit)) for digit in str(number))


def source(number):
    return "".join(f"def {word(number)}_{word(line)}(): pass\n" for line in range(12))


def use(scenario, tool, arguments, result):
    prints = fingerprints(tool, arguments, result)
    scenario.wait(4).add(EventKind.TOOL_CALL, name=tool, phase=Phase.MODEL, ok=True, **prints)


def edit(scenario, text, result="Edited"):
    use(scenario, "edit", {"file_path": "/app/shop.py", "text": text}, result)


def useless_edits(scenario, first=0, rounds=8):
    for n in range(first, first + rounds):
        scenario.call(f"echo 'def {word(n)}(): pass' >> shop.py", "").call(TEST, FAILING)
    return scenario


def different_failures(scenario, first=0, rounds=10):
    for n in range(first, first + rounds):
        scenario.call(f"./install {word(n)}", f"{word(n)} is in conflict", ok=False)
    return scenario


def empty_searches(scenario, first=0, rounds=10):
    for n in range(first, first + rounds):
        scenario.call(f"find / -name '{word(n)}*'", "")
    return scenario


def growing_file(scenario):
    for lines in range(1, 6):
        edit(scenario, "import os", source(0) + "import os\n" * lines)
    return scenario


def refused_done(scenario):
    for n in range(8):
        use(scenario, "task_done", {"summary": f"It is {word(n)} now"}, f"No patch in {word(n)}")
        scenario.call("git status --short", f"?? {word(n)}.md")
    return scenario
