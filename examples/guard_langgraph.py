"""A guard stops a LangGraph agent long before its recursion limit. No key or daemon is needed.

pip install langgraph
"""

from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

import fleetward_sdk as fleetward

guard = fleetward.Guard()


@tool
@guard.tool
def find_order(number: str) -> str:
    """Says where an order is."""
    return "That order is still being processed."


def scripted_model(state: MessagesState):
    """Asks for the same thing, whatever it is told."""
    print(f"the model reads: {state['messages'][-1].content}")
    call = {"name": "find_order", "args": {"number": "A-17"}, "id": str(len(state["messages"]))}
    return {"messages": [AIMessage("", tool_calls=[call])]}


graph = StateGraph(MessagesState)
graph.add_node("model", scripted_model).add_node("tools", ToolNode([find_order]))
graph.add_edge(START, "model").add_edge("tools", "model")
graph.add_conditional_edges("model", tools_condition)

try:
    with guard.run():
        graph.compile().invoke({"messages": ["Where is order A-17?"]})
except fleetward.LoopError as error:
    print(f"stopped: {error}")
