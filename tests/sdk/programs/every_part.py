"""Uses the parts of the SDK that the workers beside it do not, with a daemon on this machine."""

import asyncio
import sys

from opentelemetry.sdk.trace import TracerProvider

import fleetward_sdk as fleetward

for name in fleetward.__all__:
    getattr(fleetward, name)
assert not {"pydantic", "numpy", "polars", "duckdb", "grpc"} & set(sys.modules)
assert f"{fleetward.CommandKind.PAUSE}" == str(fleetward.CommandKind.PAUSE) == "pause"

pipeline = fleetward.Pipeline("alone", backoff_s=0.001)


@pipeline.stage(timeout_s=60)
async def doubled(number):
    return 2 * number


@pipeline.stage(process=True)
def refused():
    raise ValueError('password = "hunter2hunter2"')


provider = TracerProvider()
provider.add_span_processor(fleetward.SpanProcessor())
provider.add_span_processor(fleetward.Guard().span_processor())
with fleetward.Instance("alone") as agent:
    assert asyncio.run(doubled(2)) == 4
    try:
        refused()
    except ValueError:
        print(pipeline.health()["refused"].last_error)
    values = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "traced"}
    provider.get_tracer("app").start_span("execute_tool", attributes=values).end()
    assert agent.flush(60)
