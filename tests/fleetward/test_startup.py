import subprocess
import sys

import pytest

from tests.support import EXAMPLE_RUN

PROBE = """
import sys
from contextlib import suppress
from fleetward.__main__ import main
with suppress(SystemExit):
    main()
print({"pyarrow", "pandas", "libtmux"} & set(sys.modules))
import pyarrow
print(pyarrow.table({"calls": [1, 2]}).to_pandas()["calls"].sum())
"""


@pytest.mark.integration
def test_a_command_loads_no_pandas_or_libtmux_and_a_users_code_can_still_use_pandas():
    command = [sys.executable, "-c", PROBE, "import", "--detect", EXAMPLE_RUN]
    assert subprocess.check_output(command, text=True).splitlines()[-2:] == ["{'pyarrow'}", "3"]
