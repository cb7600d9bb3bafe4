"""A bounded queue with a thread that sends its items in order, in batches and with retries."""

import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

from fleetward_core.problems import FailureLog, describe_bug
from fleetward_core.retry import Backoff, RetryableError

Item = TypeVar("Item")

QUEUE_FULL = "queue_full"

_IDLE_S = 3600
_FLUSH_POLL_S = 0.005

log = logging.getLogger(__name__)


class QueuedSender(Generic[Item]):
    """Keeps a slow or absent receiver from blocking the caller or filling its memory.

    `send` delivers one batch, or raises `RetryableError` to be given the same items again.
    `consequence` says what a failure means to the user, and starts the text of `problems()`.
    `capacity` bounds the sum of `size_of` over the queue; past it, the oldest items are dropped.
    `linger_s` is how long a batch that is not full waits for more items.
    `before_batch` runs on the sending thread, but not between retries. It returns the longest
    time, in seconds, until it has to run again.
    """

    def __init__(
        self,
        name: str,
        send: Callable[[list[Item]], None],
        *,
        consequence: str,
        backoff: Backoff,
        capacity: int,
        size_of: Callable[[Item], int] = lambda _: 1,
        batch_size: int = 1,
        linger_s: float = 0,
        before_batch: Callable[[], float] = lambda: _IDLE_S,
    ) -> None:
        self._send, self._consequence, self._backoff = send, consequence, backoff
        self._capacity, self._size_of = capacity, size_of
        self._batch_size, self._linger_s, self._before_batch = batch_size, linger_s, before_batch
        # Reentrant, since an agent's signal handler or finalizer may call `put` during a `put`.
        self._lock = threading.RLock()
        self._queue: deque[Item] = deque()
        self._queue_size = 0
        self._batch: list[Item] = []  # taken from the queue, and not yet delivered
        self._dropped = Counter[str]()
        # Items are numbered in order: the last that was put, taken into a batch, and delivered.
        self._last_put = self._last_taken = self._last_sent = 0
        self._failed_attempts = 0
        self._problem: str | None = None
        self._failure_log = FailureLog(log)
        self._wakeup = threading.Event()
        self._is_woken = self._is_flushing = self._is_stopping = self._is_last_attempt = False
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Asks the thread to send what is queued, and to end at the first failure."""
        self._is_stopping = True
        self._signal()

    def join(self, timeout_s: float) -> bool:
        """Waits for the thread after `stop`. Returns whether everything was delivered."""
        self._thread.join(timeout_s)
        return not (self._queue or self._batch)

    def put(self, item: Item) -> int:
        """Never waits for the receiver. Returns how many old items were dropped to make room."""
        size, dropped = self._size_of(item), 0
        with self._lock:
            self._queue.append(item)
            self._queue_size += size
            self._last_put += 1
            while self._queue_size > self._capacity and len(self._queue) > 1:
                self._pop()
                dropped += 1
            has_work = len(self._queue) in (1, self._batch_size)
        if dropped:
            self.count_dropped(QUEUE_FULL, dropped)
        if has_work:
            self._signal()
        return dropped

    def wake(self) -> None:
        """Makes an idle thread call `before_batch` again."""
        self._is_woken = True
        self._signal()

    def flush(self, timeout_s: float) -> bool:
        """Sends without delay, and returns whether the items put so far have left the queue.

        Gives up once an attempt has failed. That takes two failures, as one may have begun earlier.
        """
        last_put, failure_limit = self._last_put, self._failed_attempts + 2
        deadline = time.monotonic() + timeout_s
        while self._last_sent < last_put:
            if time.monotonic() >= deadline or self._failed_attempts >= failure_limit:
                return False
            self._is_flushing = True
            self._signal()
            time.sleep(_FLUSH_POLL_S)
        return True

    def count_dropped(self, reason: str, count: int = 1) -> None:
        """`send` calls this for the items that it gives up on."""
        with self._lock:
            self._dropped[reason] += count

    def dropped(self) -> dict[str, int]:
        """How many items were lost, by reason."""
        with self._lock:
            return dict(self._dropped)

    def queue_depth(self) -> int:
        """Does not count the items in flight."""
        return len(self._queue)

    def in_flight(self) -> int:
        return len(self._batch)

    def problems(self) -> list[str]:
        """Why the last attempt failed, until one succeeds."""
        return [problem] if (problem := self._problem) else []

    def _run(self) -> None:
        with suppress(RetryableError):  # the last attempt after `stop` failed
            while not self._is_stopping or self._queue:
                self._is_woken = False
                self._wait(self._before_batch(), lambda: self._is_woken or bool(self._queue))
                if self._queue:
                    self._pause(self._linger_s, lambda: len(self._queue) >= self._batch_size)
                    self._backoff.retry(self._attempt, self._pause_before_retry)

    def _attempt(self) -> None:
        self._is_last_attempt = self._is_stopping
        self._fill_batch()
        try:
            self._send(list(self._batch))
        except RetryableError as error:
            self._note_failure(str(error))
            raise
        except Exception as error:
            self._failure_log.record_bug(self._consequence, error)
            self._note_failure(describe_bug(error))
            raise RetryableError from error
        self._batch, self._problem, self._last_sent = [], None, self._last_taken

    def _fill_batch(self) -> None:
        while self._queue and len(self._batch) < self._batch_size:
            with self._lock:
                self._batch.append(self._pop())
                self._last_taken = self._last_put - len(self._queue)

    def _pop(self) -> Item:
        item = self._queue.popleft()
        self._queue_size -= self._size_of(item)
        return item

    def _note_failure(self, reason: str) -> None:
        self._problem = f"{self._consequence}: {reason}" if reason else self._consequence
        self._failed_attempts += 1

    def _pause_before_retry(self, delay_s: float) -> bool:
        self._pause(delay_s)
        return not self._is_last_attempt

    def _pause(self, seconds: float, is_over: Callable[[], bool] = lambda: False) -> None:
        """A delay that a flush cuts short."""
        self._wait(seconds, lambda: self._is_flushing or is_over())
        self._is_flushing = False

    def _wait(self, timeout_s: float, is_over: Callable[[], bool]) -> None:
        deadline = time.monotonic() + timeout_s
        while True:
            self._wakeup.clear()
            if self._is_stopping or is_over() or not self._wakeup.wait(deadline - time.monotonic()):
                return

    def _signal(self) -> None:
        if not self._wakeup.is_set():  # `set` takes a lock that is not reentrant
            self._wakeup.set()
