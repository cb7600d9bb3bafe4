"""An orchestrator is known only to its own folder, its settings and the two lists of those."""

import pytest

from fleetward.integrations import INTEGRATIONS
from tests.support.source_files import source_files

NAMES = [each.connect.__module__.split(".")[2] for each in INTEGRATIONS]
LISTS = {"fleetward/integrations/__init__.py", "core/fleetward_core/settings/__init__.py"}


@pytest.mark.parametrize("name", NAMES)
def test_no_other_source_mentions_an_integration(name):
    own = (f"fleetward/integrations/{name}/", f"core/fleetward_core/settings/{name}.py")
    files = source_files("*.py", "*.toml", "*.md")
    mentions = {path for path, text in files.items() if name in text.lower()}
    assert f"fleetward/integrations/{name}/__init__.py" in mentions
    assert {path for path in mentions if not path.startswith(own)} <= LISTS
