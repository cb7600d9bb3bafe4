"""What a user must switch on for a library to send the data that is missing."""

from collections.abc import Collection
from typing import NamedTuple


class Switches(NamedTuple):
    """Each is an instruction to the user."""

    content: str = (
        "Have its tools' spans carry gen_ai.tool.call.arguments and gen_ai.tool.call.result, or "
        "its model's spans gen_ai.input.messages."
    )
    model_calls: str = (
        "Trace its model's client too: for OpenAI's, install openinference-instrumentation-openai "
        "and call OpenAIInstrumentor().instrument()."
    )
    tokens: str = (
        "Have its model's spans carry gen_ai.usage.input_tokens and gen_ai.usage.output_tokens. "
        'An OpenAI stream needs stream_options={"include_usage": True}.'
    )
    starts: str = (
        "In Python, put fleetward.SpanProcessor() in place of the exporter, and each request in "
        "`with agent.turn():` of a fleetward.Instance. Elsewhere, send fleetward.start spans."
    )


def _instrument(package: str, name: str) -> str:
    return (
        f"Install openinference-instrumentation-{package} and call "
        f"{name}Instrumentor().instrument()."
    )


_AUTOGEN = _instrument("autogen-agentchat", "AutogenAgentChat")
_LLAMAINDEX = _instrument("llama-index", "LlamaIndex")
_OPENINFERENCE = Switches(
    "Unset OPENINFERENCE_HIDE_INPUTS and OPENINFERENCE_HIDE_OUTPUTS, and the same in TraceConfig."
)
_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"

# A library whose spans are not read at all, by its instrumentation scope.
UNREAD = {"llamaindex.opentelemetry.tracer": _LLAMAINDEX}

# By the start of an instrumentation scope. A framework comes before what may be used inside it.
_BY_SCOPE = {
    "openinference.instrumentation.autogen": _OPENINFERENCE,
    "autogen-core": Switches(_AUTOGEN, _AUTOGEN),
    "agent_framework": Switches("Set ENABLE_SENSITIVE_DATA=true."),
    "gcp.vertex.agent": Switches("Set ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS=true."),
    "pydantic-ai": Switches("Use InstrumentationSettings(include_content=True)."),
    "openinference.instrumentation.llama_index": _OPENINFERENCE._replace(
        tokens='Give an OpenAI model additional_kwargs={"stream_options": {"include_usage": True}}.'
    ),
    "openinference.": _OPENINFERENCE,
    "opentelemetry.instrumentation.openai_v2": Switches(
        f"Set {_CAPTURE}=true, and export log records as well as spans."
    ),
    "opentelemetry.instrumentation.langchain": Switches("Set TRACELOOP_TRACE_CONTENT=true."),
}
_VERCEL_SCOPE = "ai"
_VERCEL = Switches("Leave recordInputs and recordOutputs on in experimental_telemetry.")


def switches_for(scopes: Collection[str]) -> Switches:
    """The switches of the library that a service's instrumentation scopes show it to use."""
    for start, switches in _BY_SCOPE.items():
        if any(scope.startswith(start) for scope in scopes):
            return switches
    return _VERCEL if _VERCEL_SCOPE in scopes else Switches()
