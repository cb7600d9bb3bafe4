import time
from pathlib import Path

FIXTURES = Path(__file__).parents[1] / "fixtures"
RELEASES = sorted(each.parent for each in FIXTURES.glob("release/*/interface.json"))
EXAMPLE_RUN = Path(__file__).parents[2] / "examples" / "looping-run.jsonl"


def wait_until(condition, limit_s=60, every_s=0.05):
    """Returns the first true value. A long wait looks less often, as a look may be a query."""
    began_at = time.monotonic()
    while not (value := condition()):
        waited_s = time.monotonic() - began_at
        assert waited_s < limit_s, "the condition did not come true in time"
        time.sleep(min(max(every_s, waited_s / 10), 4 * every_s))
    return value


class Clock:
    def __init__(self, now):
        self.now = now

    def __call__(self):
        return self.now
