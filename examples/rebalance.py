"""One worker has all the work and another has none. fleetward has a handler move half of it.

fleetward up --config examples/fleetward.toml    # in another terminal
python examples/rebalance.py
"""

import os
import sys
import threading
import time
from collections import deque
from itertools import product

import fleetward

TEAM = f"example-translators-{os.getpid()}"
# Titles, since calls and results that differ only in a number look like a loop.
PAGES = ["".join(letters) for letters in product("BDFGK", "aeiou", "lmnp", "aeio")]
SECONDS_A_PAGE = 0.25
ENOUGH = 5  # the example stops once both have done this many

changed = threading.Condition()


class Worker(threading.Thread):
    def __init__(self, name, pages=()):
        super().__init__(name=name, daemon=True)
        self.instance = fleetward.Instance(f"{TEAM}-{name}", parent=TEAM)
        self.queue, self.done = deque(pages), []

    def run(self):
        with self.instance:
            while self.wait_for_work():
                with self.instance.turn("Translate your pages"):
                    while (page := self.take()) is not None:
                        self.translate(page)

    def wait_for_work(self):
        with changed:
            if not self.queue:
                self.instance.idle("its queue is empty")
            changed.wait_for(lambda: self.queue or is_over())
            return not is_over()

    def take(self):
        with changed:
            page = self.queue.popleft() if self.queue and not is_over() else None
            self.instance.queued(len(self.queue))
            return page

    def translate(self, page):
        with self.instance.tool("translate", {"page": page}) as call:
            time.sleep(SECONDS_A_PAGE)
            call.result = f"page {page}, in French"
        with changed:
            self.done.append(page)
            changed.notify_all()


workers = {each.instance.name: each for each in (Worker("ada", PAGES), Worker("bob"))}


def is_over():
    done = [len(worker.done) for worker in workers.values()]
    return min(done) >= ENOUGH or sum(done) == len(PAGES)


def reassign(command):
    source, target = workers[command.instance], workers[command.peer]
    with changed:
        moved = [source.queue.pop() for _ in range(min(command.count, len(source.queue)))]
        target.queue.extend(moved)
        source.instance.queued(len(source.queue))
        changed.notify_all()
    print(f"fleetward: {command.reason}\nmoved {len(moved)} pages to {target.name}")
    return f"moved {len(moved)} pages"


if not all(worker.instance.flush(60) for worker in workers.values()):
    sys.exit("First start `fleetward up --config examples/fleetward.toml`.")
with fleetward.Handlers(f"{TEAM}-*", reassign=reassign):
    for worker in workers.values():
        worker.start()
    for worker in workers.values():
        worker.join()
for worker in workers.values():
    print(f"{worker.name} translated {len(worker.done)} pages, and has {len(worker.queue)} to go")
