"""A pydantic-ai agent's tool never returns. fleetward notices, and a handler cancels the run.

The model is a script, so no key is needed.

    pip install pydantic-ai-slim
    fleetward up --config examples/fleetward.toml    # in another terminal
    python examples/hung_tool.py
"""

import asyncio
import os
import sys

from opentelemetry.sdk.trace import TracerProvider
from pydantic_ai import Agent, InstrumentationSettings
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel

import fleetward

TASK = "How many orders came in today?"


def scripted_model(messages, _info):
    """Asks the primary database, unless it has been told to find another way."""
    last = messages[-1].parts[-1]
    if isinstance(last, ToolReturnPart):
        return ModelResponse([TextPart(f"{last.content} orders came in today.")])
    database = "replica" if "another way" in last.content else "primary"
    return ModelResponse([ToolCallPart("count_orders", {"database": database})])


async def count_orders(database: str) -> int:
    print(f"asking the {database}")
    if database == "primary":
        await asyncio.Event().wait()  # for ever
    return 42


provider = TracerProvider()
provider.add_span_processor(fleetward.SpanProcessor())
Agent.instrument_all(InstrumentationSettings(tracer_provider=provider))
analyst = Agent(FunctionModel(scripted_model), name="analyst", tools=[count_orders])


async def main():
    advice = []

    async def interrupt(command):
        print(f"fleetward: {command.reason}")
        advice.append(command.message)
        run.cancel()
        return "cancelled its run"

    with (
        fleetward.Instance(f"example-analyst-{os.getpid()}", task=TASK) as instance,
        fleetward.Handlers(instance.name, interrupt=interrupt),
    ):
        if not instance.flush(60):
            sys.exit("First start `fleetward up --config examples/fleetward.toml`.")
        while True:
            run = asyncio.create_task(analyst.run(" ".join([TASK, *advice])))
            await asyncio.wait([run])
            if not run.cancelled():
                print(run.result().output)
                return
            print("the run was cancelled")


asyncio.run(main())
