"""Retrying with exponential back-off, shared by everything that sends to another process."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

Result = TypeVar("Result")


class RetryableError(Exception):
    """An attempt failed, and a later one may work. The receiver may have asked for a delay."""

    def __init__(self, reason: str = "", retry_after_s: float = 0) -> None:
        super().__init__(reason)
        self.retry_after_s = retry_after_s


@dataclass(frozen=True)
class Backoff:
    """The delay between attempts doubles from `first_s` up to `longest_s`."""

    first_s: float
    longest_s: float

    def retry(self, attempt: Callable[[], Result], wait: Callable[[float], bool]) -> Result:
        """Calls `attempt` until it raises no `RetryableError`.

        `wait` sleeps for the given seconds, or returns False to give up with the last error.
        """
        delay_s = self.first_s
        while True:
            try:
                return attempt()
            except RetryableError as error:
                if not wait(min(max(delay_s, error.retry_after_s), self.longest_s)):
                    raise
            delay_s = min(2 * delay_s, self.longest_s)
