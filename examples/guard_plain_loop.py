"""A guard stops a hand-written agent loop. The model is a script, and no daemon is needed."""

import fleetward_sdk as fleetward

guard = fleetward.Guard()


@guard.tool
def find_order(number: str) -> str:
    return "That order is still being processed."


def scripted_model(_messages):
    """Asks for the same thing, whatever it is told."""
    return "find_order", {"number": "A-17"}


tools, messages = {"find_order": find_order}, ["Where is order A-17?"]
try:
    while True:
        name, arguments = scripted_model(messages)
        messages.append(tools[name](**arguments))
        print(f"the model reads: {messages[-1]}")
except fleetward.LoopError as error:
    print(f"stopped: {error}")
