"""What follows from the tasks alone: who waits for what, and what can be handed out."""

import re
from collections.abc import Collection, Iterator
from graphlib import CycleError, TopologicalSorter

from fleetward_taskboard.file.document import TaskDocument
from fleetward_taskboard.footprint import Footprint
from fleetward_taskboard.task import DONE, HELD, UNSTARTED, BoardTask, TaskStatus, key_of

# A blocker with no other words than these, and ids, says only that it waits for other tasks.
_OF_WAITING = re.compile(
    r"wait(s|ing)?|await(s|ing)|blocked|depend\w*|deps?|prerequisites?|requires?|needs?|tasks?|"
    r"on|for|by|to|be|of|and|the|its|is|are|not|yet|until|first|unmet|met|satisfied|"
    r"(in)?complete\w*|completion|done|(un)?finish\w*|pending|unresolved"
)
_TOOL = r"[`'\"]?(?P<tool>[A-Za-z][\w.+-]{0,39})[`'\"]?"
_LACKS_A_TOOL = (
    re.compile(rf"(?i)(?:command not found:|no module named|missing tool:?) {_TOOL}"),
    re.compile(rf"(?i){_TOOL}: (?:command )?not found"),
    re.compile(rf"(?i){_TOOL}(?: sdk| cli)? (?:is )?not installed"),
)


class Plan:
    def __init__(self, document: TaskDocument, doubted: Collection[str] = ()) -> None:
        """The tasks in `doubted` say that they are completed, but have not been found so."""
        self.document = document
        self.tasks = [task for task in document.tasks if document.is_sound(task)]
        self._done = {t.id for t in self.tasks if t.status in DONE and t.id not in doubted}
        self.held = [task for task in self.tasks if task.status in HELD]
        self._in_hand = Footprint(self.held)

    def missing(self, task: BoardTask) -> list[str]:
        return [name for name in task.dependencies if self.document.find(name) is None]

    def awaited(self, task: BoardTask) -> list[str]:
        names = (*task.dependencies, *self._read_blocker(task)[0])
        return [name for name in dict.fromkeys(names) if name not in self._done]

    def other_blocker(self, task: BoardTask) -> str | None:
        """Its blocker, unless that is only about other tasks or a tool that has been provided."""
        if (tool := lacking_tool(task)) and provision_id(tool) in self._done:
            return None
        return task.blocker if self._read_blocker(task)[1] else None

    def is_clear(self, task: BoardTask) -> bool:
        """Whether nothing keeps it from being ready."""
        return task.status in UNSTARTED and not (self.awaited(task) or self.other_blocker(task))

    def obstacle(self, task: BoardTask) -> str | None:
        """Why it cannot be assigned."""
        if not self.document.is_sound(task):
            return "its status or its id has to be put right first"
        if task.status in HELD:
            return f"{task.agent} has it" if task.agent else f"it is {task.status} already"
        if task.status not in UNSTARTED:
            return {TaskStatus.REVIEW: "it is in review", TaskStatus.FAILED: "it failed"}.get(
                task.status or TaskStatus.COMPLETED, "it is completed"
            )
        if blocker := self.other_blocker(task):
            return f"it has a blocker: {blocker}"
        if awaited := self.awaited(task):
            return "it waits for " + ", ".join(map(self._described, awaited))
        return self._in_hand.collision(task)

    def queue(self) -> list[BoardTask]:
        """What can be assigned, the most urgent first."""
        free = (task for task in self.tasks if self.obstacle(task) is None)
        return sorted(free, key=lambda task: (task.priority, task.line))

    def cycles(self) -> Iterator[list[str]]:
        """Each starts and ends with the member that is first in the file."""
        graph = {task.id: task.dependencies for task in self.tasks}
        lines = {task.id: task.line for task in self.tasks}
        while True:
            try:
                TopologicalSorter(graph).prepare()
            except CycleError as error:
                ring = error.args[1][:0:-1]
                first = ring.index(min(ring, key=lines.__getitem__))
                if not set(ring) <= self._done:
                    yield [*ring[first:], *ring[: first + 1]]
                del graph[ring[first]]
            else:
                return

    def _described(self, name: str) -> str:
        task = self.document.find(name)
        if task is None:
            return f"{name} (no such task)"
        if task.status in DONE or task.status is None:
            return f"{name} (not verified)"
        return f"{name} ({'quarantined' if task.is_quarantined else task.status})"

    def _read_blocker(self, task: BoardTask) -> tuple[list[str], bool]:
        """The tasks that it names, and whether it says anything else."""
        text = re.sub(r"(?i)\btask (?=\d)", "task-", task.blocker or "")
        words = re.findall(r"\w(?:[\w./-]*\w)?", text)
        named = [self.document.find(word) for word in words]
        says_more = any(
            not (found or word in task.dependencies or _OF_WAITING.fullmatch(word.lower()))
            for word, found in zip(words, named, strict=True)
        )
        # "Pending" or "waiting", with nothing that it waits for, may mean anything.
        is_vague = bool(words) and not (any(named) or re.search(r"(?i)\bdep|prereq|task", text))
        if says_more or is_vague:
            return [], True
        return [found.id for found in named if found and found.id != task.id], False


def overall_progress(tasks: Collection[BoardTask]) -> float | None:
    shares = [100 if task.status == TaskStatus.COMPLETED else task.progress or 0 for task in tasks]
    return round(sum(shares) / len(shares), 1) if shares else None


def lacking_tool(task: BoardTask) -> str | None:
    found = (pattern.search(task.blocker or "") for pattern in _LACKS_A_TOOL)
    tool = next((each["tool"].rstrip(".") for each in found if each), None)
    return None if task.is_quarantined else tool


def provision_id(tool: str) -> str:
    return f"provision-{key_of(tool).replace('+', 'p')}"
