import pytest

import fleetward


@pytest.fixture
def pipeline(request):
    return fleetward.Pipeline(request.node.name, backoff_s=0.001)
