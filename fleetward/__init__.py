"""fleetward watches a fleet of AI agents, catches the stuck ones and gets them working again.

The public interface is the `fleetward` command and the names in `__all__`. Submodules are private.
"""

from fleetward_core.errors import FleetwardError

__all__ = ["FleetwardError", "__version__"]
__version__ = "0.1.0"
