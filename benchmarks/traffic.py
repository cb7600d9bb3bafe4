"""Generates synthetic agent work for the benchmarks, as OTLP requests or as stored events."""

import json
import random
from collections.abc import Iterator

import numpy as np
import polars as pl
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from fleetward_store.database import Database

STEP_S = 10  # an agent gets an answer and makes a call about this often

_WORDS = ["parse", "token", "index", "route", "cache", "model", "queue", "batch", "error", "value"]
_HEARTBEAT_S = 30
_LOOPS_ONE_IN = 50


def requests(spans: int, agents: int, start: float, gap_s: float, team: int = 0) -> Iterator[bytes]:
    """Endless GenAI spans with 12 attributes: a model's answer, then a tool call that is new."""
    dice, now = random.Random(f"{team} {start}"), start
    traces = [random.Random(f"{team} {agent}").randbytes(16) for agent in range(agents)]
    while True:
        message = ExportTraceServiceRequest()
        group = message.resource_spans.add()
        group.resource.attributes.add(key="service.name", value={"string_value": "bench"})
        scope = group.scope_spans.add()
        agent = dice.randrange(agents)
        for number in range(spans):
            now += gap_s
            values = _span_values(dice, f"agent-{team}-{agent}", is_tool=number % 2 == 1)
            span = scope.spans.add(
                trace_id=traces[agent],
                span_id=dice.randbytes(8),
                parent_span_id=traces[agent][:8],
                name=str(values["operation.name"]),
                start_time_unix_nano=int((now - gap_s) * 1e9),
                end_time_unix_nano=int(now * 1e9),
            )
            for key, value in values.items():
                kind = "int_value" if isinstance(value, int) else "string_value"
                span.attributes.add(key=f"gen_ai.{key}", value={kind: value})
        yield message.SerializeToString()


def _span_values(dice: random.Random, conversation: str, is_tool: bool) -> dict[str, str | int]:
    def words(count: int, between: str = " ") -> str:
        return between.join(dice.choices(_WORDS, k=count))

    shared: dict[str, str | int] = {
        "conversation.id": conversation,
        "agent.name": "coder",
        "agent.id": "coder-1",
        "provider.name": "openai",
        "request.model": "gpt-4o",
        "request.max_tokens": 4096,
    }
    if is_tool:
        return shared | {
            "operation.name": "execute_tool",
            "tool.name": "bash",
            "tool.type": "function",
            "tool.call.id": dice.randbytes(6).hex(),
            "tool.call.arguments": json.dumps({"command": f"cat {words(5, '/')}.py"}),
            "tool.call.result": f"{words(18)} on line {dice.randrange(999)}",
        }
    return shared | {
        "operation.name": "chat",
        "response.model": "gpt-4o",
        "response.id": dice.randbytes(6).hex(),
        "usage.input_tokens": dice.randrange(1000, 9000),
        "usage.output_tokens": dice.randrange(50, 400),
        "output.messages": words(15),
    }


def store_work(database: Database, agents: range, start: float, end: float) -> None:
    """What agents in panes that never rest would leave in `events`. One in fifty is in a loop."""
    dice = np.random.default_rng(int(start))
    steps = _beats(agents, start, end, STEP_S)
    steps = steps.with_columns(
        novelty=pl.Series(dice.integers(2**62, size=len(steps))),
        output_tokens=pl.Series(dice.integers(50, 400, size=len(steps))),
    )
    loops = pl.col("agent") % _LOOPS_ONE_IN == 0
    content = pl.when(loops).then(1).otherwise("novelty")
    shared = {"origin": pl.lit("bound"), "ok": True, "started_at": pl.col("at") - 1}
    rows = pl.concat(
        [
            steps.select(
                "agent", "at", "output_tokens", kind=pl.lit("model_call"), phase=pl.lit("tool"),
                name=pl.lit("a-model"), input_tokens=5000, cost_usd=0.01, **shared,
            ),
            steps.select(
                "agent", "at", kind=pl.lit("tool_call"), phase=pl.lit("model"), name=pl.lit("bash"),
                call_exact=content, call_shape=content, result_exact=content, result_shape=content,
                output_size=200, **shared,
            ),
            _beats(agents, start, end, _HEARTBEAT_S).with_columns(
                kind=pl.lit("activity"), origin=pl.lit("pane"), name=pl.lit("working")
            ),
        ],
        how="diagonal",
    ).sort("at", maintain_order=True)  # fmt: skip
    with database.transaction() as cursor:
        cursor.register("work", rows.to_arrow())
        cursor.execute("""
            INSERT INTO events BY NAME
            SELECT * EXCLUDE (agent, "at", started_at), 'agent-' || agent AS instance,
                (hash(agent, "at", kind) >> 1)::BIGINT AS id, 'bench' AS client,
                false AS deliberate_wait, to_timestamp(started_at) AS started_at,
                to_timestamp("at") AS occurred_at, to_timestamp("at") AS received_at
            FROM work
        """)


def _beats(agents: range, start: float, end: float, every_s: float) -> pl.DataFrame:
    """Each agent keeps a phase of its own."""
    rounds = pl.DataFrame({"round": range(int(start // every_s), int(end // every_s) + 1)})
    at = (pl.col("round") + pl.col("agent") * 0.618034 % 1) * every_s
    return (
        rounds.join(pl.DataFrame({"agent": agents}), how="cross")
        .select("agent", at=at)
        .filter(pl.col("at").is_between(start, end, closed="right"))
    )
