"""Loops under a guard. Prints when it was stopped, and which heavy libraries were loaded."""

import sys

import fleetward_sdk as fleetward

tool = fleetward.Guard().tool(lambda command: "nothing to commit")
for number in range(1, 100):
    try:
        tool("git status")
    except fleetward.LoopError:
        heavy = {"opentelemetry", "pydantic", "numpy", "polars"} & set(sys.modules)
        print(f"stopped at call {number}, with {sorted(heavy)}")
        break
