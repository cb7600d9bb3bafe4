"""The shared back-off, and the queued sender against a real server on loopback."""

from contextlib import ExitStack

import pytest

from fleetward_core.http_client import HttpClient
from fleetward_core.retry import Backoff, RetryableError
from fleetward_core.sender import QueuedSender
from tests.support import wait_until
from tests.support.http_server import http_server

NEVER = Backoff(3600, 3600)


@pytest.fixture
def server():
    with http_server() as running:
        yield running


@pytest.fixture
def start(server):
    def send(items):
        status = HttpClient(server.url, 60).request("POST", body="".join(items).encode()).status
        if status == 418:
            raise KeyError("private")
        if status != 200:
            raise RetryableError(f"status {status}")

    def started(**options):
        options = {"backoff": Backoff(0.001, 0.01), "capacity": 100} | options
        sender = QueuedSender("test", send, consequence="nothing arrives", **options)
        sender.start()
        stack.callback(sender.join, 60)
        stack.callback(sender.stop)
        return sender

    with ExitStack() as stack:
        yield started
        server.answering.set()


def bodies(server):
    return [request.body.decode() for request in server.requests]


def put_all(sender, items):
    return sum(sender.put(item) for item in items)


def test_delays_double_up_to_the_limit_and_respect_retry_after():
    asked, delays = iter([0, 0, 7, 0, 999, 0]), []

    def attempt():
        raise RetryableError("busy", next(asked))

    with pytest.raises(RetryableError, match="busy"):
        Backoff(1, 10).retry(attempt, lambda delay: delays.append(delay) or len(delays) < 6)
    assert delays == [1, 2, 7, 8, 10, 10]


@pytest.mark.integration
def test_a_failed_item_is_sent_again_before_later_ones(server, start):
    server.statuses = [503, 503]
    sender = start()
    put_all(sender, "ab")
    wait_until(lambda: len(server.requests) == 4)
    assert sender.flush(60)
    assert (bodies(server), sender.problems(), sender.dropped()) == (list("aaab"), [], {})


@pytest.mark.integration
def test_a_full_batch_goes_at_once_and_the_rest_on_a_flush(server, start):
    sender = start(batch_size=3, linger_s=3600)
    put_all(sender, "abcd")
    assert wait_until(lambda: bodies(server)) == ["abc"]
    assert sender.flush(60)
    assert bodies(server) == ["abc", "d"]


@pytest.mark.integration
def test_a_receiver_that_hangs_blocks_no_caller_and_loses_the_oldest(server, start):
    server.answering.clear()
    sender = start(capacity=4, size_of=len)
    sender.put("a")
    wait_until(lambda: server.requests)
    assert put_all(sender, ["bb", "c", "dd", "ee"]) == 2
    assert (sender.queue_depth(), sender.in_flight(), sender.flush(0.01)) == (2, 1, False)
    server.answering.set()
    assert sender.flush(60)
    assert (bodies(server), sender.dropped()) == (["a", "dd", "ee"], {"queue_full": 2})


@pytest.mark.integration
def test_a_failure_is_a_problem_until_an_attempt_works(server, start):
    server.statuses = [503]
    sender = start(backoff=NEVER)
    sender.put("a")
    assert wait_until(sender.problems) == ["nothing arrives: status 503"]
    assert (sender.flush(60), sender.problems()) == (True, [])


@pytest.mark.integration
def test_a_flush_gives_up_on_a_receiver_that_is_down(server, start):
    server.statuses = [503] * 1000
    sender = start(backoff=NEVER)
    sender.put("a")
    assert not sender.flush(3600)


@pytest.mark.integration
def test_a_bug_in_sending_is_logged_once_and_loses_nothing(server, start, caplog):
    server.statuses = [418, 418]
    start().put("a")
    wait_until(lambda: bodies(server) == list("aaa"))
    assert [record.exc_info[0] for record in caplog.records] == [KeyError]


@pytest.mark.integration
@pytest.mark.parametrize(("statuses", "sent"), [([503], "aab"), ([503, 503], "aa")])
def test_a_stop_sends_what_is_queued_and_ends_at_the_first_failure(server, start, statuses, sent):
    server.statuses = list(statuses)
    sender = start(backoff=NEVER)
    put_all(sender, "ab")
    wait_until(sender.problems)
    sender.stop()
    assert (sender.join(60), bodies(server)) == ("b" in sent, list(sent))


@pytest.mark.integration
def test_before_batch_runs_again_when_it_asks_to_or_is_woken(start):
    waits = [0.001, 3600, 3600]
    sender = start(before_batch=lambda: waits.pop(0) if waits else 3600)
    wait_until(lambda: len(waits) == 1)
    sender.wake()
    wait_until(lambda: not waits)
