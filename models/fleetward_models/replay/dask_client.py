"""Connects to a Dask scheduler, and turns its failures into errors that a user can act on."""

import logging
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from importlib import metadata
from typing import Any

from fleetward_core.errors import FleetwardError
from fleetward_core.version import __version__
from fleetward_models.detectors import installed_plugins

_FIRST_WORKER_S = 60
_DASK_CONFIG = {
    # Events travel in the graph, which the scheduler keeps: scattered data dies with its worker.
    "distributed.admin.large-graph-warning-threshold": "1TB",
}


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """Yields a `distributed.Client`."""
    try:
        import dask
        import distributed
    except ImportError:
        raise FleetwardError("--scheduler needs Dask: install fleetward's extra `dask`") from None
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    with dask.config.set(_DASK_CONFIG), _connect(distributed, address) as client:
        try:
            _check_members(client, address)
            _check_plugins(client)
            yield client
        except distributed.KilledWorker as error:
            raise FleetwardError(
                f"one task took down {error.allowed_failures + 1} workers of {address}; "
                "give them more memory"
            ) from error
        except (CancelledError, OSError, distributed.client.ClosedClientError) as error:
            if isinstance(error, OSError) and client.status == "running":
                raise
            raise FleetwardError(f"lost the scheduler at {address}") from error


def plugin_problems(client: Any, within_s: float) -> list[str]:
    """Returns what has lately gone wrong with custom detectors on the workers."""
    answers = client.run(_plugin_problems, within_s, on_error="ignore")
    return [problem for problems in answers.values() for problem in problems]


def _plugin_problems(within_s: float) -> list[str]:
    return installed_plugins().problems(within_s)


def _plugin_packages() -> dict[str, str]:
    return installed_plugins().packages


def _check_plugins(client: Any) -> None:
    """Checks that each worker has the same custom detectors, as it runs its own copies."""

    def listed(packages: dict[str, str]) -> str:
        return ", ".join(f"{name} of {package}" for name, package in packages.items()) or "none"

    for worker, packages in client.run(_plugin_packages, on_error="ignore").items():
        if packages != _plugin_packages():
            raise FleetwardError(
                f"the custom detectors differ: {worker} has {listed(packages)}, and this command "
                f"has {listed(_plugin_packages())}; install the same, and restart the worker"
            )


def _connect(distributed: Any, address: str) -> Any:
    if not address.strip():  # Dask would start a cluster of its own
        raise FleetwardError("--scheduler takes an address, such as tcp://127.0.0.1:8786")
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return distributed.Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        reason = str(error).partition("\n")[0]
        raise FleetwardError(f"cannot reach a Dask scheduler at {address}: {reason}") from error


def _check_members(client: Any, address: str) -> None:
    """Checks that all workers run this version, as another would silently give other results."""
    try:
        client.wait_for_workers(1, timeout=_FIRST_WORKER_S)
    except TimeoutError:
        raise FleetwardError(
            f"{address} has no workers; start some with `dask worker {address}`"
        ) from None
    versions = client.run(metadata.version, "fleetward", on_error="return")
    try:
        versions[address] = client.run_on_scheduler(metadata.version, "fleetward")
    except ImportError as error:
        versions[address] = error
    for member, version in versions.items():
        # Any other error comes from a worker that has just died.
        if isinstance(version, str | ImportError) and version != __version__:
            has = f"fleetward {version}" if isinstance(version, str) else "no fleetward"
            raise FleetwardError(f"{member} has {has}; install {__version__} there")
