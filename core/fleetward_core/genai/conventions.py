"""Translates OpenInference and OpenLLMetry span attributes to the OpenTelemetry GenAI ones."""

import re
from typing import Any

from fleetward_core import signals
from fleetward_core.content.json_values import json_object
from fleetward_core.genai.attributes import (
    AGENT,
    CONVERSATION,
    INTERRUPT,
    NESTING,
    OPERATION,
    PART,
    SUBAGENT_ID,
    Nesting,
)
from fleetward_core.genai.libraries import library_attributes
from fleetward_core.records import Attributes, Span

_OPENINFERENCE = "openinference.span.kind"
_PROPERTY = "traceloop.association.properties."
_OPENLLMETRY = ("traceloop.span.kind", "traceloop.workflow.name", "llm.request.type")
_INTERRUPT_VALUE = re.compile(r"Interrupt\(value=(.*?)(?:, (?:id|resumable)=|\)[,)\]]*$)", re.S)


def genai_attributes(span: Span) -> Attributes:
    values = span.attributes
    if _OPENINFERENCE in values:
        found = _from_openinference(span) | {INTERRUPT: _interrupt(span)}
    elif not values.keys().isdisjoint(_OPENLLMETRY):
        found = _from_openllmetry(values) | {INTERRUPT: _interrupt(span)} | library_attributes(span)
    else:
        found = library_attributes(span)
    if signals.TURN in values:
        found[OPERATION] = "invoke_agent"
    if not found:
        return values
    return values | {key: value for key, value in found.items() if value is not None}


def _from_openinference(span: Span) -> Attributes:
    values = span.attributes
    kind, metadata = values[_OPENINFERENCE], json_object(values.get("metadata"))
    found = {
        CONVERSATION: values.get("session.id") or metadata.get("thread_id"),
        AGENT: values.get("agent.name") or metadata.get("lc_agent_name"),
        SUBAGENT_ID: _graph_in_tool(metadata.get("langgraph_checkpoint_ns")),
    }
    # LlamaIndex marks every method of a model as a call, even the private ones that prepare it.
    if kind == "LLM" and not (span.scope.endswith("llama_index") and "._" in span.name):
        return found | {
            OPERATION: "chat",
            "gen_ai.response.model": values.get("llm.model_name"),
            "gen_ai.usage.input_tokens": values.get("llm.token_count.prompt"),
            "gen_ai.usage.output_tokens": values.get("llm.token_count.completion"),
            "gen_ai.usage.cache_creation.input_tokens": values.get(
                "llm.token_count.prompt_details.cache_write"
            ),
            "gen_ai.usage.cache_read.input_tokens": values.get(
                "llm.token_count.prompt_details.cache_read"
            ),
            "operation.cost": values.get("llm.cost.total"),
        }
    if kind == "TOOL" and not span.name.startswith("handoff"):
        tool = values.get("tool.name") or span.name
        if span.scope.endswith("autogen_agentchat"):  # the span's name is AGENT.TOOL
            found[AGENT] = span.name.rpartition(".")[0] or None
        return found | _tool(tool, values.get("input.value"), values.get("output.value"))
    if kind in ("AGENT", "CHAIN") and "thread_id" in metadata and "langgraph_node" not in metadata:
        return found | {OPERATION: "invoke_workflow", NESTING: Nesting.OUTERMOST}
    if kind == "AGENT":
        # An agent that is a node of a graph may hand over to another, in the same run.
        is_node = "graph.node.id" in values or "langgraph_node" in metadata
        return found | {OPERATION: "invoke_agent", NESTING: Nesting.NESTED if is_node else None}
    return found | {OPERATION: PART}


def _from_openllmetry(values: Attributes) -> Attributes:
    kind, operation = values.get("traceloop.span.kind"), values.get(OPERATION)
    found = {
        CONVERSATION: values.get(CONVERSATION)
        or values.get(f"{_PROPERTY}thread_id")
        or values.get(f"{_PROPERTY}session_id"),
        AGENT: values.get(AGENT) or values.get(f"{_PROPERTY}lc_agent_name"),
        SUBAGENT_ID: _graph_in_tool(values.get(f"{_PROPERTY}langgraph_checkpoint_ns")),
    }
    if kind == "tool":
        return found | _tool(
            values.get("gen_ai.tool.name") or values.get("traceloop.entity.name"),
            values.get("traceloop.entity.input"),
            values.get("traceloop.entity.output"),
        )
    if operation == "chat" or values.get("llm.request.type") in ("chat", "completion"):
        return found | {
            OPERATION: "chat",
            "gen_ai.usage.input_tokens": values.get("gen_ai.usage.prompt_tokens"),
            "gen_ai.usage.output_tokens": values.get("gen_ai.usage.completion_tokens"),
        }
    # A workflow's span repeats the agent's span around it.
    return found | {OPERATION: PART if kind else operation}


def _tool(name: Any, arguments: Any, result: Any) -> Attributes:
    """LangChain wraps both ends of a call in ids and step numbers, which would hide a loop."""
    call, answer = json_object(arguments), json_object(result)
    if "input_str" in call:
        arguments = call.get("inputs") or call["input_str"]
    if answer.keys() == {"output", "kwargs"}:
        result, answer = answer["output"], json_object(answer["output"])
    message = json_object(answer.get("data") or answer.get("kwargs") or answer)
    is_message = "tool_call_id" in message
    return {
        OPERATION: "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.arguments": _unless_hidden(arguments),
        "gen_ai.tool.call.result": message.get("content") if is_message else _unless_hidden(result),
        "error.type": "tool_error" if is_message and message.get("status") == "error" else None,
    }


def _unless_hidden(content: Any) -> Any:
    return None if content == "__REDACTED__" else content


def _interrupt(span: Span) -> str | None:
    """The question of a LangGraph `interrupt()`. It is raised as an exception, but is no error."""
    for event in span.events:
        if str(event["attributes"].get("exception.type")).endswith("GraphInterrupt"):
            asked = _INTERRUPT_VALUE.search(str(event["attributes"].get("exception.message")))
            return (asked[1].strip("'\"") if asked else "") or "it waits at an interrupt"
    return None


def _graph_in_tool(namespace: Any) -> str | None:
    """The id of the tool call that runs a LangGraph graph. A graph that is a node shares state."""
    callers = str(namespace).split("|")[:-1]
    return next((one[6:] for one in reversed(callers) if one.startswith("tools:")), None)
