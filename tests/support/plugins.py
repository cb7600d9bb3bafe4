"""Installs tiny distributions that offer custom detectors."""

import importlib
import sys

from fleetward_models.detectors import installed_plugins

_HEADER = "import polars as pl\nfrom fleetward import CustomDetector\n"


def write_distribution(folder, package, source, entry_points):
    info = folder / f"{package}-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
    lines = (f"{name} = {target}\n" for name, target in entry_points.items())
    (info / "entry_points.txt").write_text("[fleetward.detectors]\n" + "".join(lines))
    (folder / f"{package}.py").write_text(_HEADER + source)


def put_on_path(folder):
    sys.path.append(str(folder))
    importlib.invalidate_caches()
    installed_plugins.cache_clear()


def take_off_path(folder):
    sys.path.remove(str(folder))
    for file in folder.glob("*.py"):
        sys.modules.pop(file.stem, None)
    installed_plugins.cache_clear()
