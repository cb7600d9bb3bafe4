"""Leaves out the rows that a forked Claude Code conversation has copied from its original."""

from fleetward_collector.transcripts.reader import Row, part, time_of

_SLACK_S = 1
_MOST_HELD = 200


class ForkFilter:
    """`/branch` marks every copied row. `--fork-session` marks only the model's answers.

    The other copied rows are older than the bookkeeping row that opens the file. That can also be
    so in a file that is no fork, so they are held until the first answer shows which it is.
    """

    def __init__(self) -> None:
        self._opened_at: float | None = None
        self._is_fork: bool | None = None
        self._follows_copied_answer = False
        self._held: list[Row] = []

    def own_rows(self, row: Row) -> list[Row]:
        at = time_of(row.get("timestamp") or part(row, "snapshot").get("timestamp"))
        self._opened_at = self._opened_at or at
        if "forkedFrom" in row:
            return []
        if row.get("type") == "assistant" and not row.get("isSidechain"):
            session = row.get("sessionId")
            self._follows_copied_answer = row.get("requestSessionId", session) != session
            if self._follows_copied_answer:
                self._is_fork, self._held = True, []
                return []
        is_older = bool(at and self._opened_at and at < self._opened_at - _SLACK_S)
        if self._is_fork:
            is_copied_result = self._follows_copied_answer and "toolUseResult" in row
            return [] if is_older or is_copied_result else [row]
        if self._is_fork is None and row.get("type") == "assistant":
            self._is_fork = False
        if self._is_fork is None and is_older and len(self._held) < _MOST_HELD:
            self._held.append(row)
            return []
        return [*self.release(), row]

    def release(self) -> list[Row]:
        held, self._held = self._held, []
        return held
