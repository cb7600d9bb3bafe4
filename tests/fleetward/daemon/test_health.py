"""The list of problems, and the notices and gaps that follow from it, on a clock of the test's."""

import logging
import shutil
from contextlib import ExitStack

import pytest

from fleetward import gaps
from fleetward.daemon.background import PeriodicTask
from fleetward.daemon.health import Health
from fleetward_core.problems import Problem
from tests.support import Clock, wait_until
from tests.support.scenario import START


class Monitored:
    def __init__(self, home):
        self.home, self.clock, self.told, self.found = home, Clock(START), [], []
        self.start()

    def start(self):
        self.health = Health(self.home, self.clock, self.told.append, suspended_after_s=30)
        self.health.add("store", lambda: self.found)
        self.health.__enter__()

    def run(self, seconds, *problems):
        self.found = problems
        for _ in range(seconds):
            self.health.poll()
            self.clock.now += 1

    def types(self):
        return [notice.type for notice in self.told]

    def gaps(self, log=None):
        rows = (log or self.health.gaps).rows(START, self.clock())
        return [(row["length_s"], row["cause"]) for row in rows]


@pytest.fixture
def daemon(home):
    with home.daemon_lock():
        yield Monitored(home)


def test_a_failure_that_lasts_a_minute_is_told_once_and_so_is_its_end(daemon):
    daemon.run(60, "disk full")
    assert daemon.told == []
    daemon.run(280, "disk full")
    assert daemon.types() == ["failing"]
    daemon.run(100)
    assert daemon.types() == ["failing", "recovered"]
    assert all("disk full" in notice.text for notice in daemon.told)
    assert daemon.gaps() == [(340, "disk full")]


def test_a_short_failure_is_a_gap_but_wakes_nobody(daemon):
    daemon.run(30, "disk full")
    daemon.run(100)
    assert (daemon.told, daemon.gaps()) == ([], [(30, "disk full")])


def test_a_failure_that_comes_and_goes_with_changing_numbers_is_one(daemon):
    for number in range(30):
        daemon.run(5, f"{number} writes failed")
        daemon.run(5)
    assert (daemon.types(), daemon.gaps()) == (["failing"], [(295, "0 writes failed")])


def test_a_standing_failure_does_not_hide_the_next(daemon):
    daemon.run(100, "cannot assess dev-1")
    daemon.run(100, "cannot assess dev-1", "cannot assess dev-2")
    assert ["dev-2" in notice.text for notice in daemon.told] == [False, True]


def test_a_problem_that_is_noticed_late_counts_from_its_start(daemon):
    daemon.run(70)
    daemon.run(1, Problem("stuck", age_s=60))
    assert (daemon.types(), daemon.gaps()) == (["failing"], [(61, "stuck")])


def test_a_sleep_a_kill_and_a_stop_are_gaps_that_outlast_restarts(daemon, home):
    daemon.run(1)
    daemon.clock.now += 599
    daemon.run(11)
    daemon.clock.now += 299
    daemon.start()
    daemon.health.__exit__()
    daemon.clock.now += 100
    wanted = [(600, gaps.SUSPENDED), (300, gaps.KILLED), (100, gaps.STOPPED)]
    assert daemon.gaps(gaps.GapLog.load(home)) == wanted
    daemon.start()
    assert (daemon.gaps(), daemon.types()) == (wanted, ["recovered", "recovered"])


def test_a_gap_that_could_not_be_written_is_written_later(daemon, home):
    (in_the_way := home.gaps.with_suffix(".draft")).mkdir()
    daemon.run(100, "disk full")
    assert daemon.health.failing() == ["home folder", "store"]
    in_the_way.rmdir()
    daemon.run(30)
    assert (100, "disk full") in daemon.gaps(gaps.GapLog.load(home))
    assert daemon.health.problems() == []


@pytest.mark.parametrize("content", [b"", b"\xff[", b'{"gaps": [1]}'])
def test_a_damaged_record_is_itself_a_gap(daemon, home, content):
    home.gaps.write_bytes(content)
    daemon.clock.now += 50
    daemon.start()
    [(length_s, cause)] = daemon.gaps()
    assert (length_s, "unreadable" in cause) == (50, True)


def test_old_gaps_are_merged_and_never_dropped():
    log = gaps.GapLog()
    for number in range(600):
        log.add(gaps.Gap(START + 10 * number, "failure", START + 10 * number + 1))
    assert len(log.gaps) == 500
    assert (log.gaps[0].started_at, log.gaps[0].ended_at) == (START, START + 1001)


def test_a_deleted_home_is_a_problem_even_if_another_daemon_has_made_it_again(daemon, home):
    shutil.rmtree(home.path)
    (home.folder("locks") / "daemon.lock").touch()
    daemon.run(61)
    assert "deleted" in daemon.told[0].text
    assert not home.gaps.exists()


def test_a_check_that_fails_is_a_problem_and_no_problem_shows_a_secret(daemon):
    daemon.health.add("panes", lambda: 1 / 0)
    daemon.found = ["API_KEY=hunter2 \x1b[2J"]
    assert daemon.health.problems() == [
        "API_KEY=[redacted]  [2J",
        "the panes cannot be checked: ZeroDivisionError: division by zero",
    ]


def test_a_background_task_logs_one_traceback_for_each_distinct_failure(caplog):
    rounds = []

    def work():
        rounds.append(None)
        raise (KeyError if len(rounds) % 2 else OSError)(len(rounds))

    with ExitStack() as stack, caplog.at_level(logging.ERROR):
        task = stack.enter_context(PeriodicTask("archiver", 0.001, work))
        wait_until(lambda: len(rounds) > 20)
    assert [record.exc_info[0] for record in caplog.records] == [KeyError, OSError]
    assert task.problems()[0].startswith("the archiver failed")
