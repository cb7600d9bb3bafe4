"""Small transcripts, written as each CLI writes them and where it keeps them."""

import json
import re
import time
from copy import copy
from datetime import UTC, datetime
from uuid import uuid4


class Transcript:
    def __init__(self, file):
        self.file = file
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()

    def write(self, row, at=None):
        stamp = datetime.fromtimestamp(at or time.time(), UTC).isoformat()
        with self.file.open("a") as stream:
            stream.write(json.dumps({"timestamp": stamp, **row}) + "\n")


class ClaudeTranscript(Transcript):
    def __init__(self, home, folder="/work"):
        self.id, self.home, self.folder = str(uuid4()), home, str(folder)
        self._marks = {}
        project = re.sub(r"\W|_", "-", str(folder))
        super().__init__(home / ".claude/projects" / project / f"{self.id}.jsonl")

    def claim(self, pid, **more):
        """As newer versions do."""
        (self.home / ".claude/sessions").mkdir(exist_ok=True)
        status = {"pid": pid, "sessionId": self.id, "startedAt": time.time() * 1000, **more}
        (self.home / f".claude/sessions/{pid}.json").write_text(json.dumps(status))

    def subagent(self, name):
        own = copy(self)
        Transcript.__init__(own, self.file.with_suffix("") / f"subagents/agent-{name}.jsonl")
        own._marks = {"isSidechain": True, "agentId": name}
        return own

    def message(self, role, content, at=None, **more):
        message = {"role": role, "id": str(uuid4()), "content": content, **more}
        row = {"type": role, "sessionId": self.id, "uuid": str(uuid4()), "message": message}
        self.write(row | {"cwd": self.folder} | self._marks, at)

    def prompt(self, text, at=None):
        self.message("user", text, at)

    def call(self, command="make", result="no rule", at=None):
        call = {
            "type": "tool_use",
            "id": str(uuid4()),
            "name": "Bash",
            "input": {"command": command},
        }
        self.message("assistant", [call], at, stop_reason="tool_use")
        outcome = {"type": "tool_result", "tool_use_id": call["id"], "content": result}
        self.message("user", [outcome], at)

    def answer(self, text, at=None):
        self.message("assistant", [{"type": "text", "text": text}], at, stop_reason="end_turn")
