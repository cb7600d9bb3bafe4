import pytest

from tests.support.workshop import Workshop


@pytest.fixture
def shop(database, home, tmp_path):
    workshop = Workshop(database, home, tmp_path)
    yield workshop
    workshop.close()
