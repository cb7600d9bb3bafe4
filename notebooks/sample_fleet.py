"""Writes an invented fleet's history as OTLP JSON Lines, with labels, for the notebooks to use."""

import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_START = 1_767_600_000
_FAULTS = {3: "loop", 8: "stall", 13: "degraded"}  # by a run's number, of every 15
# In a rollout: the model, its price for a call, the prompt, and how many of 30 runs loop and stall.
_VERSIONS = (
    ("model-a", 0.010, "prompt-1", 1, 1),
    ("model-b", 0.016, "prompt-1", 2, 1),
    ("model-b", 0.016, "prompt-2", 12, 2),
)


def write(folder: Path, runs: int = 60) -> tuple[Path, Path]:
    """Returns the folder of runs and the labels file."""
    (folder / "runs").mkdir(parents=True, exist_ok=True)
    labels = ["instance,label,group"]
    for number in range(runs):
        label = _FAULTS.get(number % 15, "healthy")
        request = {"resourceSpans": [{"scopeSpans": [{"spans": list(_spans(number, label))}]}]}
        (folder / "runs" / f"run-{number}.jsonl").write_text(json.dumps(request) + "\n")
        labels.append(f"run-{number},{label},task-{number // 5}")
    (folder / "labels.csv").write_text("\n".join(labels) + "\n")
    return folder / "runs", folder / "labels.csv"


def write_rollout(folder: Path) -> Path:
    """Writes runs from before and after a change of model, and then of prompt. Returns the file."""
    requests: list[str] = []
    for model, usd, prompt, loops, stalls in _VERSIONS:
        for label in ["loop"] * loops + ["stall"] * stalls + ["healthy"] * (30 - loops - stalls):
            spans = list(_spans(len(requests), label))
            rng = random.Random(len(requests))
            for span in (span for span in spans if span["name"] == "chat"):
                cost = usd * rng.uniform(0.5, 1.5)
                span["attributes"] += _attributes(
                    {"gen_ai.request.model": model, "operation.cost": cost}
                )
            resource = {"attributes": _attributes({"fleetward.role": prompt})}
            sent = {"resource": resource, "scopeSpans": [{"spans": spans}]}
            requests.append(json.dumps({"resourceSpans": [sent]}) + "\n")
    (folder / "rollout.jsonl").write_text("".join(requests))
    return folder / "rollout.jsonl"


def _attributes(values: dict[str, object]) -> list[dict[str, object]]:
    return [{"key": key, "value": {"stringValue": str(value)}} for key, value in values.items()]


def _spans(number: int, label: str) -> Iterator[dict[str, Any]]:
    rng, now = random.Random(number), _START + 120.0 * number

    def span(operation: str, seconds: float, values: dict[str, object]) -> dict[str, object]:
        nonlocal now
        now += seconds
        named = {"operation.name": operation, "conversation.id": f"run-{number}", **values}
        return {
            "traceId": f"{number + 1:032x}",
            "spanId": rng.randbytes(8).hex(),
            "parentSpanId": "" if operation == "invoke_agent" else "f" * 16,
            "name": operation,
            "startTimeUnixNano": int((now - seconds) * 1e9),
            "endTimeUnixNano": int(now * 1e9),
            "attributes": _attributes({f"gen_ai.{key}": value for key, value in named.items()}),
        }

    for step in range(40):
        fault = label if step >= 20 else None
        tokens = rng.randint(50, 600)
        seconds = (2 + tokens / 50) * rng.uniform(0.7, 1.4) * (8 if fault == "degraded" else 1)
        seconds += 900 * (fault == "stall" and step == 20)
        yield span("chat", seconds, {"usage.input_tokens": 3000, "usage.output_tokens": tokens})
        file = "config" if fault == "loop" else "".join(rng.choices("abcdefghijkl", k=3))
        call = {"tool.call.arguments": f"cat {file}.py", "tool.call.result": f"text of {file}"}
        yield span("execute_tool", rng.uniform(0.1, 2), {"tool.name": "shell", **call})
    yield span("invoke_agent", 0, {})
