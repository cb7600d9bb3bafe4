"""Writes Claude Code conversations into the scratch home."""

import json
from pathlib import Path

from fleetward_core.text import iso_time

START = 1_780_000_000
OUTPUTS = {
    "make": "error: no rule to make target",
    "ls": "README.md src tests",
    "pwd": "/src/shop",
    "id": "uid=1000(ada) groups=staff",
}


def write_session(name, commands, *, ends=False):
    """A Claude Code conversation that runs a command every 10 s. `make` always fails."""

    def row(kind, at, content, **message):
        shared = {"sessionId": name, "cwd": "/src/shop", "uuid": f"{kind}{at}", "type": kind}
        return shared | {
            "timestamp": iso_time(START + at),
            "message": {"content": content, **message},
        }

    def answer(at, block, reason):
        usage = {"input_tokens": 1000, "output_tokens": 0}
        return row(
            "assistant",
            at,
            [block],
            id=f"m{at}",
            model="claude-sonnet-4-6",
            usage=usage,
            stop_reason=reason,
        )

    rows = [row("user", 0, f"Mend {name}")]
    for at, command in zip(range(10, 10_000, 10), commands, strict=False):
        call = {"type": "tool_use", "id": f"t{at}", "name": "Bash", "input": {"command": command}}
        result = {"type": "tool_result", "tool_use_id": f"t{at}", "content": OUTPUTS[command]}
        rows += [
            answer(at, call, "tool_use"),
            row("user", at + 1, [result | {"is_error": command == "make"}]),
        ]
    if ends:
        at = 10 * len(commands) + 10
        rows += [
            row("user", at, "Thanks"),
            answer(at + 1, {"type": "text", "text": "Done."}, "end_turn"),
        ]
    file = Path.home() / ".claude/projects/-src-shop" / f"{name}.jsonl"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(f"{json.dumps(each)}\n" for each in rows))
    return file
