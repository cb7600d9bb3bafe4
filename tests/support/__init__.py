import time
from pathlib import Path

FIXTURES = Path(__file__).parents[1] / "fixtures"
RELEASES = sorted(each.parent for each in FIXTURES.glob("release/*/interface.json"))
EXAMPLE_RUN = Path(__file__).parents[2] / "examples" / "looping-run.jsonl"


def wait_until(condition, limit_s=60, every_s=0.05):
    """Returns the first true value."""
    deadline = time.monotonic() + limit_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition did not come true in time"
        time.sleep(every_s)
    return value


class Clock:
    def __init__(self, now):
        self.now = now

    def __call__(self):
        return self.now
