"""Reads one conversation in Aider's chat history as it is written.

The file has no times, so a step is dated by the write that added it, and earlier ones are left out.
Aider ends its own lines and a person's with two spaces; all else is the model's.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fleetward_collector.clients.aider.history import ChatHistory
from fleetward_collector.importing.times import NEXT_S
from fleetward_collector.steps import Step, StepKind
from fleetward_collector.transcripts.reader import Row, TranscriptReader
from fleetward_core.events import Phase
from fleetward_core.provider_errors import status_of_error

_STARTING_S = 30  # a session this young has no steps that an earlier daemon has stored
_USAGE = re.compile(r"Tokens: .* sent, .* received\.")
_TOKENS = re.compile(r"([\d.]+)(k?) (sent|received|cache write|cache hit)")
_COST = re.compile(r"Cost: \$([\d.]+) message")
_CHECK_FAILED = re.compile(r"Attempt to fix (lint|test) errors\? .*: (\w?)")
_ERROR = re.compile(r"litellm\.\w+: .*")
_COMMAND = re.compile(r"!|/(?!(ask|code|architect|context) )")  # those four go to the model
_BAD_EDIT = "The LLM did not conform to the edit format."


class AiderTranscript(TranscriptReader):
    client = "aider"

    def __init__(self, file: Path, conversation: str | None = None) -> None:
        super().__init__(file, conversation)
        self._history = ChatHistory(file)
        self._model: str | None = None
        self._typed: list[str] = []
        self._written: list[str] = []  # by the model, since its last answer
        self._answer = ""
        self._printed: list[str] = []  # by Aider, since the last step
        self._ending: Row | None = None  # how the turn ends, unless more follows
        self._offset = 0

    @staticmethod
    def recognises(row: Row) -> bool:
        return False  # it is no JSON, and is not imported

    def subagent_files(self) -> list[Path]:
        return []

    def fetch(self) -> Row:
        history, is_first = self._history, self._history.offset == 0
        lines = [
            (history.offset, line, len(history.starts))
            for line in history.new_lines()
            if history.conversation == self.conversation
        ]
        at = self.file.stat().st_mtime
        if is_first:
            is_starting = bool(history.starts) and at - history.starts[-1] < _STARTING_S
            lines = [
                (offset, line, session)
                for offset, line, session in lines
                if line.startswith("> Model: ") or (is_starting and session == len(history.starts))
            ]
        return {"at": at, "lines": lines}

    def read(self, row: Row) -> Iterator[Step]:
        if not row["lines"]:  # nothing for a whole poll
            yield from self.flush(final=False)
        for self._offset, line, _ in row["lines"]:
            self.at = max(row["at"], self.at + NEXT_S)
            is_whole = line.endswith("  ")
            if is_whole and line.startswith("#### "):
                self._typed.append(line[5:].rstrip())
                continue
            yield from self._prompt()
            if is_whole and line.startswith(">"):
                yield from self._own_line(line[1:].strip())
            elif is_whole and any(one.startswith("> ") for one in self._written):
                self._written = []  # the end of a message of Aider's that has several lines
            else:
                self._written.append(line)
        yield from self._prompt()

    def flush(self, final: bool) -> Iterator[Step]:
        if ending := self._ending:
            yield self._step(StepKind.TURN_ENDED, **ending)
        self._ending = None

    def _prompt(self) -> Iterator[Step]:
        said, self._typed = "\n".join(self._typed), []
        if said:
            yield from self.flush(final=True)
            self._written, self.at = [], self.at + NEXT_S
            if not (_COMMAND.match(said) or said == "<blank>"):
                yield self._step(StepKind.PROMPT, message=said)

    def _own_line(self, line: str) -> Iterator[Step]:
        self._printed.append(line)
        if line.startswith(("Model: ", "Main model: ")):
            self._model = line.partition(": ")[2].partition(" ")[0]
        elif _USAGE.match(line):
            yield self._model_call(line)
        elif line.startswith("Applied edit to "):
            edit = {"file_path": line.removeprefix("Applied edit to "), "diff": self._answer}
            yield self._call("edit", edit, line, ok=True)
        elif line == _BAD_EDIT:
            yield self._call("edit", {"diff": self._answer}, line, ok=False)
            self._ending = None  # the model is asked again
        elif failed := _CHECK_FAILED.match(line):
            # A linter's output is in the file, and a test's is not.
            output = "\n".join(self._printed[:-1]) if failed[1] == "lint" else None
            yield self._call(failed[1], {}, output, ok=False)
            self._ending = None if failed[2] == "y" else self._ending
        elif line.startswith("Running "):  # the file has neither its output nor its exit status
            yield self._call("shell", {"command": line.removeprefix("Running ")}, None, ok=None)
        else:
            yield from self._trouble(line)

    def _trouble(self, line: str) -> Iterator[Step]:
        if _ERROR.match(line):
            failure: Row = {"ok": False, "status_code": status_of_error(line, None)}
            yield self._step(StepKind.MODEL_CALL, model=self._model, **failure)
            self._ending = {"message": line, **failure}
        elif line.startswith("Retrying in "):
            self._ending = None
        elif line.startswith("^C again to exit"):
            self._ending = {"ok": None}
        elif line.startswith("Only 3 reflections allowed"):
            self._ending = {"ok": None, "message": line}

    def _model_call(self, line: str) -> Step:
        self._answer, self._written, self._printed = "\n".join(self._written).strip(), [], []
        self._ending = {"ok": True, "message": self._answer}
        tokens = {
            name: round(float(figure) * (1000 if thousands else 1))
            for figure, thousands, name in _TOKENS.findall(line)
        }
        cost = _COST.search(line)
        return self._step(
            StepKind.MODEL_CALL,
            ok=True,
            phase=Phase.UNKNOWN,
            model=self._model,
            input_tokens=tokens.get("sent"),
            cached_tokens=tokens.get("cache hit"),
            cache_write_tokens=tokens.get("cache write"),
            output_tokens=tokens.get("received"),
            cost_usd=cost and cost[1],
        )

    def _call(self, tool: str, arguments: Row, result: str | None, ok: bool | None) -> Step:
        # A person may have taken long to allow it, so the turn's end may have been given already.
        self._printed, self._ending = [], self._ending or {"ok": True}
        return self._step(StepKind.TOOL_CALL, tool=tool, arguments=arguments, result=result, ok=ok)

    def _step(self, kind: StepKind, **fields: Any) -> Step:
        self.at += NEXT_S
        return self.step(kind, key=str(self._offset), **fields)
