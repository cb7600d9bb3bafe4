from contextlib import ExitStack
from functools import partial

import pytest

from fleetward_store.database import Database
from fleetward_supervisor.loop import Supervisor
from tests.support import rehearsal


@pytest.fixture
def host(monkeypatch):
    """Makes a rehearsal with a store of its own. `federation` go to its supervisor."""
    with ExitStack() as stack:

        def make(*stories, federation=(), **settings):
            monkeypatch.setattr(rehearsal, "Supervisor", partial(Supervisor, **dict(federation)))
            return rehearsal.Rehearsal(stack.enter_context(Database(None)), *stories, **settings)

        yield make
