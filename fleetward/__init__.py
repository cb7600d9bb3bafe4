"""fleetward watches a fleet of AI agents, catches the stuck ones and gets them working again.

The public interface is the `fleetward` command and the names in `__all__`. Submodules are private.
"""

from typing import TYPE_CHECKING

from fleetward_core.errors import FleetwardError

if TYPE_CHECKING:
    from fleetward.frames import features

__all__ = ["FleetwardError", "__version__", "features"]
__version__ = "0.1.0"


def __getattr__(name: str) -> object:
    """polars and scikit-learn take seconds to import, so only those who use them wait."""
    if name == "features":
        from fleetward.frames import features

        return features
    raise AttributeError(f"module 'fleetward' has no attribute {name!r}")
