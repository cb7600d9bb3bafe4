"""Translates the spans of libraries that trace themselves, where they leave the conventions."""

from fleetward_core.content.json_values import json_value
from fleetward_core.genai.attributes import (
    AGENT,
    ARGUMENTS,
    CACHED_TOKENS,
    CONVERSATION,
    COST,
    IN_PROCESS,
    INPUT_MESSAGES,
    INPUT_TOKENS,
    NESTING,
    OPERATION,
    OUTPUT_MESSAGES,
    OUTPUT_TOKENS,
    PART,
    RESULT,
    SUBAGENT_ID,
    TOOL,
    TOOL_NAME,
    Nesting,
)
from fleetward_core.genai.message_parts import parts_of
from fleetward_core.records import SPAN_KIND_SERVER, Attributes, Span

AUTOGEN = "autogen-core"
_ADK = "gcp.vertex.agent"
_LITELLM_CALLS = ("completion", "acompletion", "atext_completion", "responses", "aresponses")
_VERCEL_AGENTS = ("ai.generateText", "ai.streamText", "ai.generateObject", "ai.streamObject")


def library_attributes(span: Span) -> Attributes:
    """The attributes to add to the span's own. A value of None adds nothing."""
    values = span.attributes
    found: Attributes = {}
    if span.scope == _ADK:
        found = _from_adk(span)
    elif "ai.operationId" in values:
        found = _from_vercel(values)
    elif "mcp.method.name" in values and span.kind == SPAN_KIND_SERVER:
        found = {OPERATION: PART}  # the server does what an agent asks, and is no agent
    elif values.get(OPERATION, values.get("llm.request.type")) in _LITELLM_CALLS:
        found = {OPERATION: "chat", COST: values.get("gen_ai.cost.total_cost")}
    elif span.scope == "pydantic-ai" and CONVERSATION in values:
        found = _from_pydantic_ai(values)
    elif span.scope.startswith("strands"):
        found = _from_strands(span)
    elif span.scope == "autogen SingleThreadedAgentRuntime":
        found = {IN_PROCESS: True}
    elif span.scope == AUTOGEN and "gen_ai.agent.id" in values:  # one turn of a team's member
        found = {NESTING: Nesting.NESTED}
    return found


def _from_adk(span: Span) -> Attributes:
    """A runner's span is around every agent's, and an agent that is a tool has its own session."""
    values = span.attributes
    operation = values.get(OPERATION)
    if span.name == "execute_tool (merged)":  # it repeats the results of parallel calls
        return {OPERATION: PART}
    if span.name == "invocation":  # the runner's span in the older schema
        return {OPERATION: "invoke_workflow"}
    if operation == "invoke_agent":
        return {NESTING: Nesting.INNER}
    if operation == "invoke_workflow":
        return {
            NESTING: Nesting.NESTED if values.get("gen_ai.workflow.nested") else Nesting.OUTERMOST
        }
    result = values.get(f"{_ADK}.tool_response", "{}")
    if operation == TOOL and result != "{}":  # which stands for content that is switched off
        return {ARGUMENTS: values.get(f"{_ADK}.tool_call_args"), RESULT: result}
    return {}


def _from_pydantic_ai(values: Attributes) -> Attributes:
    own, root = values[CONVERSATION], values.get("pydantic_ai.root_conversation_id")
    if root in (None, own):
        return {NESTING: Nesting.OUTERMOST}
    return {CONVERSATION: root, SUBAGENT_ID: own}


def _from_strands(span: Span) -> Attributes:
    """A tool's arguments and result are in the span's events, in either of two schemas."""
    values = span.attributes
    found = {CONVERSATION: values.get(CONVERSATION) or values.get("session.id")}
    if values.get(OPERATION) != TOOL:
        return found
    for event in span.events:
        content = event["attributes"]
        if event["name"] == "gen_ai.tool.message":
            found[ARGUMENTS] = content.get("content")
        elif event["name"] == "gen_ai.choice":
            found[RESULT] = content.get("message")
        for key, field, name in (
            (INPUT_MESSAGES, "arguments", ARGUMENTS),
            (OUTPUT_MESSAGES, "response", RESULT),
        ):
            for part in parts_of(json_value(content.get(key))):
                found[name] = part.get(field)
    failed = values.get("gen_ai.tool.status") == "error"
    return found | {"error.type": "tool_error" if failed else None}


def _from_vercel(values: Attributes) -> Attributes:
    operation = str(values["ai.operationId"])
    found = {AGENT: values.get("ai.telemetry.functionId")}
    if operation in _VERCEL_AGENTS:
        return found | {OPERATION: "invoke_agent"}
    if operation == "ai.toolCall":
        return found | {
            OPERATION: TOOL,
            TOOL_NAME: values.get("ai.toolCall.name"),
            ARGUMENTS: values.get("ai.toolCall.args", values.get("ai.toolCall.input")),
            RESULT: values.get("ai.toolCall.result", values.get("ai.toolCall.output")),
        }
    if operation.endswith((".doGenerate", ".doStream")):
        return found | {
            OPERATION: "chat",
            INPUT_MESSAGES: values.get("ai.prompt.messages"),
            INPUT_TOKENS: values.get("ai.usage.inputTokens", values.get("ai.usage.promptTokens")),
            OUTPUT_TOKENS: values.get(
                "ai.usage.outputTokens", values.get("ai.usage.completionTokens")
            ),
            CACHED_TOKENS: values.get("ai.usage.cachedInputTokens"),
        }
    return {}
