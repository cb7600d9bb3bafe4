"""Lets an orchestrator carry out fleetward's decisions with its own code."""

import asyncio
import atexit
import inspect
import logging
import secrets
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import fields
from typing import Any
from weakref import WeakSet

from fleetward_core.commands import LONGEST_RESULT, Command, CommandKind
from fleetward_core.compat import Self
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_core.tokens import TokenScope
from fleetward_sdk.connection import AccessError, Connection, DaemonUnavailableError, warn_of_access
from fleetward_sdk.content import as_text, error_text
from fleetward_sdk.exporter import exporter_for
from fleetward_sdk.identity import check_name, identify

__all__ = ["Command", "CommandKind", "Handlers"]

Handler = Callable[[Command], object]

_POLL_S = 20
_RETRY_S = 1
_FLUSH_S = 2
_AT_EXIT_S = 3
_REMEMBERED = 1000

_at_work: WeakSet[threading.Thread] = WeakSet()

log = logging.getLogger("fleetward")


class Handlers:
    """Carries out commands for the instances with these names or globs, from `start` to `close`.

    A handler returns a few words on what it did, or raises if it failed. Each runs in its own
    thread; an `async` handler runs on the event loop in which `start` was called.
    """

    def __init__(
        self,
        *instances: str,
        message: Handler | None = None,
        interrupt: Handler | None = None,
        restart: Handler | None = None,
        spawn: Handler | None = None,
        reassign: Handler | None = None,
        terminate: Handler | None = None,
        pause: Handler | None = None,
        resume: Handler | None = None,
        token: str | None = None,
    ) -> None:
        given = (message, interrupt, restart, spawn, reassign, terminate, pause, resume)
        self._handlers = {kind: h for kind, h in zip(CommandKind, given, strict=True) if h}
        if not (instances and self._handlers and all(map(callable, self._handlers.values()))):
            raise FleetwardError('Handlers needs a name and a function: Handlers("a-*", pause=f)')
        if token and len(instances) > 1 and TokenScope.claimed(token, None) is None:
            raise FleetwardError("a token is for one instance, so Handlers takes only that name")
        self._instances = [check_name(name) for name in instances]
        worker = identify(instances[0], token) if token or len(instances) == 1 else None
        self._connection = Connection(Home.locate(), worker)
        self._listener = secrets.token_hex(16)
        self._loop: asyncio.AbstractEventLoop | None = None
        self._running: set[str] = set()
        self._outcomes: dict[str, tuple[bool, str | None]] = {}  # by command id, oldest first
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._listen, name="fleetward-handlers", daemon=True)

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> Self:
        """Starts listening, without blocking. If the daemon is down, registers when it is back."""
        if self._closed.is_set():
            raise FleetwardError("these Handlers are closed; make new ones")
        if self._thread.ident is None:
            with suppress(RuntimeError):
                self._loop = asyncio.get_running_loop()
            self._thread.start()
        return self

    def close(self) -> None:
        """Stops listening, without blocking. A running handler finishes, and reports its result."""
        self._closed.set()
        with suppress(RuntimeError):  # threads cannot start during interpreter shutdown
            threading.Thread(target=self._tell, args=("withdraw", {}), daemon=True).start()

    def _listen(self) -> None:
        told = None
        while not self._closed.is_set():
            with self._lock:
                has = list(self._running)
            offer = {"instances": self._instances, "kinds": list(self._handlers), "has": has}
            try:
                rows = self._connection.call(
                    "own/commands",
                    {"listener": self._listener, "wait_s": _POLL_S, **offer},
                    _POLL_S,
                )
                for row in rows if not self._closed.is_set() else ():
                    self._take(_command(row))
            except Exception as error:
                if isinstance(error, AccessError):
                    warn_of_access(error)
                elif not isinstance(error, DaemonUnavailableError) and str(error) != told:
                    log.warning("fleetward: handlers are not registered: %s", told := str(error))
                self._closed.wait(_RETRY_S)
        self._tell("withdraw", {})  # the last poll may have registered us again after `close`

    def _take(self, command: Command) -> None:
        with self._lock:
            self._running.add(command.id)
        thread = threading.Thread(target=self._handle, args=(command,), daemon=True)
        _at_work.add(thread)
        thread.start()

    def _handle(self, command: Command) -> None:
        """Runs a command and reports the result. A repeated command only gets its stored result."""
        ok, result = self._outcomes.get(command.id) or self._run(command)
        with self._lock:
            self._outcomes[command.id] = ok, result
            if len(self._outcomes) > _REMEMBERED:
                del self._outcomes[next(iter(self._outcomes))]
        exporter_for(self._connection.home).flush(_FLUSH_S)  # report its effects before its result
        self._tell("answer", {"id": command.id, "ok": ok, "result": result})
        with self._lock:
            self._running.discard(command.id)

    def _run(self, command: Command) -> tuple[bool, str | None]:
        try:
            result = self._handlers[command.kind](command)
            if inspect.isawaitable(result):
                result = self._await(result)
        except BaseException as error:  # nothing else in this thread would catch it
            log.warning("fleetward: the %s handler failed", command.kind, exc_info=True)
            return False, error_text(error)[:LONGEST_RESULT]
        return True, as_text(result)[:LONGEST_RESULT] if isinstance(result, str) else None

    def _await(self, pending: Awaitable[object]) -> object:
        async def awaited() -> object:
            return await pending

        if self._loop is None:
            return asyncio.run(awaited())
        return asyncio.run_coroutine_threadsafe(awaited(), self._loop).result()

    def _tell(self, what: str, values: dict[str, object]) -> None:
        """Posts to the daemon, ignoring errors: if a result is lost, it sends the command again."""
        with suppress(FleetwardError, ValueError):
            self._connection.call(f"own/commands/{what}", {"listener": self._listener, **values})


@atexit.register
def _let_answers_go() -> None:
    """Waits at exit for handlers to report, since a handler often causes its program to end."""
    deadline = time.monotonic() + _AT_EXIT_S
    for thread in _at_work.copy():
        if thread.is_alive():
            thread.join(max(deadline - time.monotonic(), 0))


def _command(row: dict[str, Any]) -> Command:
    """Builds a command, ignoring any fields that a newer daemon has added."""
    known = {field.name: row.get(field.name) for field in fields(Command)}
    return Command(**known | {"kind": CommandKind(row["kind"])})  # type: ignore[arg-type]
