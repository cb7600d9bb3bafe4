"""Shares the fleet's budgets, and a lease on each instance, between daemons through Redis."""

import logging
import math
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Protocol

from fleetward_core.errors import FleetwardError
from fleetward_core.incident_kinds import LADDERS, OPERATOR
from fleetward_core.incidents import Decision
from fleetward_core.settings import Settings
from fleetward_core.vocabulary import BOARD, SUPERVISOR_AGENT, TASK_PREFIX, Action

# The names of the guards that a coordinator can return.
REDIS_AWAY, LEASE, SHARED_CAP, SHARED_HELPERS = (
    "redis_away",
    "lease",
    "shared_cap",
    "shared_helpers",
)

HELPER_LIFE_S = 600  # how long a helper counts as running, if its end cannot be seen
_PREFIX = "fleetward:1:"
_TIMEOUT_S = 1  # a tick waits for it
_RETRY_AFTER_S = 3  # after a failure, so that a tick with many decisions waits only once

# One script, so that two daemons cannot both take the last action. It uses Redis's clock, so
# the hosts' clocks need not agree. A decision that is tried again is counted once.
_CLAIM = f"""
local lease, acts, helpers = unpack(KEYS)
local me, decision, lease_ms, cap, most_helpers, take = unpack(ARGV)
local now, is_counted, is_helper = tonumber(redis.call('TIME')[1]), cap ~= '', most_helpers ~= ''
local function is_spent(key, window_s, limit)
    redis.call('ZREMRANGEBYSCORE', key, '-inf', now - window_s)
    return not redis.call('ZSCORE', key, decision) and redis.call('ZCARD', key) >= tonumber(limit)
end
if (redis.call('GET', lease) or me) ~= me then return '{LEASE}' end
if is_counted and is_spent(acts, 3600, cap) then return '{SHARED_CAP}' end
if is_helper and is_spent(helpers, {HELPER_LIFE_S}, most_helpers) then
    return '{SHARED_HELPERS}'
end
if take == '1' then
    redis.call('SET', lease, me, 'PX', lease_ms)
    if is_counted then redis.call('ZADD', acts, now, decision) end
    if is_helper then redis.call('ZADD', helpers, now, decision) end
end
"""
_RENEW = """
for _, lease in ipairs(KEYS) do
    if (redis.call('GET', lease) or ARGV[1]) == ARGV[1] then
        redis.call('SET', lease, ARGV[1], 'PX', ARGV[2])
    end
end
"""

log = logging.getLogger(__name__)


class Coordinator(Protocol):
    """Keeps daemons from acting on one instance together, or exceeding a shared budget."""

    def objection(self, decision: Decision, take: bool) -> str | None:
        """Returns the name of a guard that objects. If none does, `take` claims the action."""


class LocalCoordinator:
    """For a daemon that shares nothing."""

    def objection(self, decision: Decision, take: bool) -> str | None:
        return None


class RedisCoordinator:
    def __init__(self, url: str, me: str, settings: Settings) -> None:
        """`me` names this daemon. It is the same after a restart, so a daemon keeps its leases."""
        import redis
        from redis.backoff import NoBackoff
        from redis.retry import Retry

        self._me = me
        self._limits = settings.act
        self._lease_ms = round(settings.hosts.lease_s * 1000)
        self._failed_at = -math.inf
        self._error = redis.RedisError
        self.warning: str | None = None
        try:
            self._redis = redis.Redis.from_url(
                url,
                protocol=2,
                decode_responses=True,
                socket_timeout=_TIMEOUT_S,
                socket_connect_timeout=_TIMEOUT_S,
                retry=Retry(NoBackoff(), 0),
            )
            self._redis.connection_pool.make_connection()  # which checks the URL's options
        except (ValueError, TypeError, redis.RedisError):
            raise FleetwardError("hosts.redis is not a valid URL of Redis") from None

    def objection(self, decision: Decision, take: bool) -> str | None:
        keys = [self._lease(decision.instance), f"{_PREFIX}acts", f"{_PREFIX}helpers"]
        name = f"{self._me} {decision.id} {decision.created_at:.0f}"
        helpers = self._limits.helpers if decision.action == Action.SPAWN_HELPER else ""
        is_routine = decision.action == LADDERS[decision.ladder].routine_step
        cap = "" if is_routine or decision.ladder == OPERATOR else self._limits.hourly_cap
        try:
            return self._run(_CLAIM, keys, self._me, name, self._lease_ms, cap, helpers, int(take))
        except _UnavailableError:
            return REDIS_AWAY

    def renew(self, instances: Iterable[str]) -> None:
        """Renews leases. With no instances it still checks that Redis answers."""
        with suppress(_UnavailableError):
            self._run(_RENEW, [self._lease(name) for name in instances], self._me, self._lease_ms)

    def close(self) -> None:
        self._redis.close()

    def _lease(self, instance: str) -> str:
        # Every daemon has its own board, tasks and supervisor agent, under the same names.
        is_own = instance in (BOARD, SUPERVISOR_AGENT) or instance.startswith(TASK_PREFIX)
        return f"{_PREFIX}lease:{instance}" + (f":{self._me}" if is_own else "")

    def _run(self, script: str, keys: list[str], *arguments: str | int) -> str | None:
        if time.monotonic() - self._failed_at < _RETRY_AFTER_S:
            raise _UnavailableError
        try:
            result = self._redis.eval(script, len(keys), *keys, *arguments)
        except (self._error, OSError) as error:
            self._failed_at = time.monotonic()
            if self.warning is None:
                log.warning("cannot use Redis, so actions wait: %s", error)
            self.warning = "Redis cannot be used, so actions wait"
            raise _UnavailableError from error
        if self.warning:
            log.info("Redis answers again")
        self.warning = None
        return None if result is None else str(result)


class _UnavailableError(Exception):
    pass
