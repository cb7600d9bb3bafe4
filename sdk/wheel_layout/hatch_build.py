"""Lays out the SDK's wheel so that it shares no file with fleetward's.

fleetward's wheel holds `fleetward_sdk` and `fleetward_core` too, since it has to install with no
index. So this wheel keeps both in a private folder, from which `loader.py` imports them.
"""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_FOLDER = "_fleetward_sdk"
_FROM_CHECKOUT = ("core/fleetward_core", "LICENSE")


class LayoutHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        sdk, here = Path(self.root), Path(__file__).parent
        checkout = sdk if (sdk / "PKG-INFO").exists() else sdk.parent  # an sdist has copies
        core, licence = (str(checkout / name) for name in _FROM_CHECKOUT)
        if self.target_name == "sdist":
            build_data["force_include"] |= dict(zip((core, licence), _FROM_CHECKOUT, strict=True))
        elif version != "editable":
            build_data["extra_metadata"][licence] = "LICENSE"
            build_data["force_include"] |= {
                core: f"{_FOLDER}/fleetward_core",
                str(sdk / "fleetward_sdk"): f"{_FOLDER}/fleetward_sdk",
                str(here / "loader.py"): "fleetward_sdk.py",
                str(here / "type_checkers.pth"): f"{_FOLDER}.pth",
            }
