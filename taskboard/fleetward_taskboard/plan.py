"""The tasks' dependency graph: what each task waits for, and which tasks can be assigned."""

import re
from collections.abc import Collection, Iterator
from graphlib import CycleError, TopologicalSorter

from fleetward_taskboard.artifact_overlap import ArtifactIndex
from fleetward_taskboard.file.document import TaskDocument
from fleetward_taskboard.task import DONE, HELD, UNSTARTED, BoardTask, TaskStatus, normalised_name

# A blocker made only of these words and task ids just means "waiting for other tasks".
_WAITING_WORD = re.compile(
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
    """Answers scheduling questions about one version of the task file."""

    def __init__(self, document: TaskDocument, unverified: Collection[str] = ()) -> None:
        """`unverified` holds the ids of tasks that are marked completed but are not verified."""
        self.document = document
        self.unverified = unverified
        self.tasks = [task for task in document.tasks if document.is_valid(task)]
        self._done = {t.id for t in self.tasks if t.status in DONE and t.id not in unverified}
        self.held = [task for task in self.tasks if task.status in HELD]
        self._held_files = ArtifactIndex(self.held)

    def missing(self, task: BoardTask) -> list[str]:
        return [name for name in task.dependencies if self.document.find(name) is None]

    def awaited(self, task: BoardTask) -> list[str]:
        names = (*task.dependencies, *self._read_blocker(task)[0])
        return [name for name in dict.fromkeys(names) if name not in self._done]

    def other_blocker(self, task: BoardTask) -> str | None:
        """Returns the blocker, unless it only names other tasks or a tool that is now provided."""
        if (tool := lacking_tool(task)) and provision_id(tool) in self._done:
            return None
        return task.blocker if self._read_blocker(task)[1] else None

    def is_clear(self, task: BoardTask) -> bool:
        """Whether nothing keeps the task from being ready."""
        return task.status in UNSTARTED and not (self.awaited(task) or self.other_blocker(task))

    def obstacle(self, task: BoardTask) -> str | None:
        """Returns why the task cannot be assigned, or None."""
        if not self.document.is_valid(task):
            return "its status or its id has to be put right first"
        if task.status in HELD:
            return f"{task.agent} has it" if task.agent else f"it is {task.status} already"
        if task.id in self.unverified:
            return "it is marked completed, but is not verified"
        if task.status not in UNSTARTED:
            return {TaskStatus.REVIEW: "it is in review", TaskStatus.FAILED: "it failed"}.get(
                task.status or TaskStatus.COMPLETED, "it is completed"
            )
        if blocker := self.other_blocker(task):
            return f"it has a blocker: {blocker}"
        if awaited := self.awaited(task):
            return "it waits for " + ", ".join(map(self._described, awaited))
        return self._held_files.collision(task)

    def queue(self) -> list[BoardTask]:
        """Returns the assignable tasks, the most urgent first."""
        free = (task for task in self.tasks if self.obstacle(task) is None)
        return sorted(free, key=lambda task: (task.priority, task.line))

    def cycles(self) -> Iterator[list[str]]:
        """Yields each dependency cycle, starting and ending with its first task in the file."""
        graph = {task.id: task.dependencies for task in self.tasks}
        lines = {task.id: task.line for task in self.tasks}
        while True:
            try:
                TopologicalSorter(graph).prepare()
            except CycleError as error:
                cycle = error.args[1][:0:-1]
                first = cycle.index(min(cycle, key=lines.__getitem__))
                if not set(cycle) <= self._done:
                    yield [*cycle[first:], *cycle[: first + 1]]
                del graph[cycle[first]]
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
        """Returns the tasks that the blocker names, and whether it gives any other cause."""
        text = re.sub(r"(?i)\btask (?=\d)", "task-", task.blocker or "")
        words = re.findall(r"\w(?:[\w./-]*\w)?", text)
        named = [self.document.find(word) for word in words]
        says_more = any(
            not (found or word in task.dependencies or _WAITING_WORD.fullmatch(word.lower()))
            for word, found in zip(words, named, strict=True)
        )
        # A bare "pending" or "waiting" could mean anything, so it counts as another cause.
        is_vague = bool(words) and not (any(named) or re.search(r"(?i)\bdep|prereq|task", text))
        if says_more or is_vague:
            return [], True
        return [found.id for found in named if found and found.id != task.id], False


def overall_progress(
    tasks: Collection[BoardTask], unverified: Collection[str]
) -> tuple[int, float | None]:
    """The number of completed tasks, and the mean progress. An unverified one adds to neither."""
    counted = [task for task in tasks if task.id not in unverified]
    completed = sum(task.status == TaskStatus.COMPLETED for task in counted)
    partly = sum(task.progress or 0 for task in counted if task.status != TaskStatus.COMPLETED)
    return completed, round((100 * completed + partly) / len(tasks), 1) if tasks else None


def lacking_tool(task: BoardTask) -> str | None:
    found = (pattern.search(task.blocker or "") for pattern in _LACKS_A_TOOL)
    tool = next((each["tool"].rstrip(".") for each in found if each), None)
    return None if task.is_quarantined else tool


def provision_id(tool: str) -> str:
    return f"provision-{normalised_name(tool).replace('+', 'p')}"
