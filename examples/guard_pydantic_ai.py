"""A guard's message gets a pydantic-ai agent out of a loop. No key and no daemon are needed.

pip install pydantic-ai-slim
"""

from pydantic_ai import Agent, RunContext
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

import fleetward_sdk as fleetward


def scripted_model(messages, _info):
    """Asks for the same thing until it is told that it loops."""
    last = messages[-1].parts[-1].content
    print(f"the model reads: {last}")
    if last.startswith("[fleetward]"):
        return ModelResponse([TextPart("Order A-17 has not been sent yet.")])
    return ModelResponse([ToolCallPart("find_order", {"number": "A-17"})])


agent, guard = Agent(FunctionModel(scripted_model)), fleetward.Guard()


@agent.tool
@guard.tool
async def find_order(context: RunContext[None], number: str) -> str:
    return "That order is still being processed."


with guard.run():
    print(f"answer: {agent.run_sync('Where is order A-17?').output}")
