"""Three agents each wait for the next one's answer. fleetward finds the ring and frees one.

fleetward up --config examples/fleetward.toml    # in another terminal
python examples/circular_wait.py
"""

import asyncio
import os
import sys

import fleetward

TEAM = f"example-ring-{os.getpid()}"
NEEDS = {"planner": "coder", "coder": "tester", "tester": "planner"}


class Member:
    def __init__(self, role):
        self.role = role
        self.instance = fleetward.Instance(f"{TEAM}-{role}", role=role)
        self.answer = asyncio.Future()
        self.waiting = None

    async def work(self, peer):
        with self.instance, self.instance.turn("Do your part of the release"):
            self.instance.message(peer.instance.name, "I need your part first")
            print(f"{self.role} waits for {peer.role}")
            with self.instance.waiting_for(peer.instance.name):
                self.waiting = asyncio.shield(peer.answer)
                await asyncio.wait([self.waiting])
            basis = "a guess" if self.waiting.cancelled() else self.waiting.result()
            self.answer.set_result(f"the {self.role}'s part")
            self.instance.checkpoint("completed", f"Done, from {basis}")
            print(f"{self.role} is done, from {basis}")


async def main():
    team = {role: Member(role) for role in NEEDS}
    by_name = {member.instance.name: member for member in team.values()}
    if not team["planner"].instance.flush(60):
        sys.exit("First start `fleetward up --config examples/fleetward.toml`.")

    async def interrupt(command):
        print(f"fleetward: {command.reason}")
        by_name[command.instance].waiting.cancel()
        return f"it no longer waits for {command.peer}"

    with fleetward.Handlers(f"{TEAM}-*", interrupt=interrupt):
        await asyncio.gather(*(team[role].work(team[peer]) for role, peer in NEEDS.items()))


asyncio.run(main())
