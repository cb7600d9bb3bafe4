"""One worker has all the work and another has none. fleetward has a handler move half of it.

fleetward up --config examples/fleetward.toml    # in another terminal
python examples/rebalance.py
"""

import os
import sys
import threading
import time
from collections import deque

import fleetward

TEAM = f"example-{os.getpid()}"
PAGES, SECONDS_A_PAGE = 400, 0.25
ENOUGH = 5  # the example stops once both have done this many

changed = threading.Condition()


class Worker(threading.Thread):
    def __init__(self, name, pages=()):
        super().__init__(name=name, daemon=True)
        self.instance = fleetward.Instance(f"{TEAM}-{name}", parent=TEAM)
        self.queue, self.done = deque(pages), []
        self.instance.queued(len(self.queue))

    def run(self):
        with self.instance:
            while (page := self.take()) is not None:
                with self.instance.turn(), self.instance.tool("translate", {"page": page}) as call:
                    time.sleep(SECONDS_A_PAGE)
                    call.result = f"page {page}, in French"
                with changed:
                    self.done.append(page)
                    changed.notify_all()

    def take(self):
        with changed:
            if not self.queue:
                self.instance.idle("its queue is empty")
            changed.wait_for(lambda: self.queue or is_over())
            page = None if is_over() else self.queue.popleft()
            self.instance.queued(len(self.queue))
            return page


workers = {each.instance.name: each for each in (Worker("ada", range(PAGES)), Worker("bob"))}


def is_over():
    done = [len(worker.done) for worker in workers.values()]
    return min(done) >= ENOUGH or sum(done) == PAGES


def reassign(command):
    source, target = workers[command.instance], workers[command.peer]
    with changed:
        moved = [source.queue.pop() for _ in range(min(command.count, len(source.queue)))]
        target.queue.extend(moved)
        for worker in (source, target):
            worker.instance.queued(len(worker.queue))
        changed.notify_all()
    print(f"fleetward: {command.reason}\nmoved {len(moved)} pages to {target.name}")
    return f"moved {len(moved)} pages"


if not all(worker.instance.flush() for worker in workers.values()):
    sys.exit("First start `fleetward up --config examples/fleetward.toml`.")
with fleetward.Handlers(f"{TEAM}-*", reassign=reassign):
    for worker in workers.values():
        worker.start()
    for worker in workers.values():
        worker.join()
for worker in workers.values():
    print(f"{worker.name} translated {len(worker.done)} pages, and has {len(worker.queue)} to go")
