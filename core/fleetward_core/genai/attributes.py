"""The GenAI attributes and operations that every framework's spans are translated to."""

from fleetward_core.compat import StrEnum

OPERATION = "gen_ai.operation.name"
AGENT = "gen_ai.agent.name"
CONVERSATION = "gen_ai.conversation.id"
TOOL_NAME, TOOL_CALL_ID = "gen_ai.tool.name", "gen_ai.tool.call.id"
ARGUMENTS, RESULT = "gen_ai.tool.call.arguments", "gen_ai.tool.call.result"
INPUT_MESSAGES, OUTPUT_MESSAGES = "gen_ai.input.messages", "gen_ai.output.messages"
INPUT_TOKENS, OUTPUT_TOKENS = "gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens"
CACHED_TOKENS, COST = "gen_ai.usage.cache_read.input_tokens", "operation.cost"
CACHE_WRITE_TOKENS = "gen_ai.usage.cache_creation.input_tokens"

# These are ours. The conventions have no equivalent.
INTERRUPT = "fleetward.interrupt"  # the question at which the run waits
SUBAGENT_ID = "fleetward.subagent_id"  # set if the framework says that a sub-agent made the span
NESTING = "fleetward.nesting"
IN_PROCESS = "fleetward.in_process"  # it handles a message from its own process, not a request

TOOL = "execute_tool"
PART = "invoke_part"  # a step of an agent's work that is neither a call nor an agent
MODEL_OPERATIONS = ("chat", "generate_content", "text_completion")
AGENT_OPERATIONS = ("invoke_agent", "invoke_workflow")
CALLS = (*MODEL_OPERATIONS, TOOL)
AGENT_WORK = (*CALLS, *AGENT_OPERATIONS)


class Nesting(StrEnum):
    """What a framework tells of the spans around an agent's span, before they have arrived."""

    OUTERMOST = "outermost"  # no agent is around it
    NESTED = "nested"  # an agent is around it, so at most it ends a sub-agent's run
    INNER = "inner"  # another span of the same run is around it, so it ends nothing
