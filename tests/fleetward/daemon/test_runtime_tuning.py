import os
import subprocess
import sys

import pytest

PROBE = """
import os
from fleetward.daemon.runtime_tuning import load_tuned_libraries
load_tuned_libraries()
import polars, pyarrow
assert pyarrow.default_memory_pool().backend_name == "system"
print(polars.thread_pool_size(), os.environ.get("POLARS_MAX_THREADS"))
"""


@pytest.mark.integration
@pytest.mark.parametrize(("own", "said"), [({}, "1 None"), ({"POLARS_MAX_THREADS": "3"}, "3 3")])
def test_polars_gets_one_thread_unless_told_and_the_environment_stays_the_users(own, said):
    others = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("POLARS_", "ARROW_"))
    }

    printed = subprocess.check_output([sys.executable, "-c", PROBE], env=others | own, text=True)

    assert printed.strip() == said
