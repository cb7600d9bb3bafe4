"""Installed as `fleetward_sdk.py`: replaces itself with the package in the SDK's private folder.

Python prefers a package to a module, so if fleetward is installed too, its copy is used. A `.pth`
file alone would not be read after `pip install --target`.
"""

import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path

_folder = str(Path(__file__).with_name("_fleetward_sdk"))
if _folder not in sys.path:
    sys.path.append(_folder)
_spec = PathFinder.find_spec(__name__, [_folder])
if not (_spec and _spec.loader):
    raise ImportError(f"{_folder} is missing; install fleetward's SDK again")
sys.modules[__name__] = _package = module_from_spec(_spec)
_spec.loader.exec_module(_package)
