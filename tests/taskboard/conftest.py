import pytest

from tests.support.board_harness import BoardHarness


@pytest.fixture
def harness(database, home, tmp_path):
    workshop = BoardHarness(database, home, tmp_path)
    yield workshop
    workshop.close()
