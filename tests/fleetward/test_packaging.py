"""The wheel holds every package, with its data files and its type information."""

import tarfile
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.sdist import SdistBuilder
from hatchling.builders.wheel import WheelBuilder

import fleetward

ROOT = Path(__file__).parents[2]
PACKAGES = [ROOT / "fleetward", *ROOT.glob("*/fleetward_*/")]


def files_of_wheel(project, folder):
    [wheel] = WheelBuilder(str(project)).build(directory=str(folder), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        return {name for name in archive.namelist() if ".dist-info/" not in name}


@pytest.fixture(scope="module")
def in_wheel(tmp_path_factory):
    return files_of_wheel(ROOT, tmp_path_factory.mktemp("dist"))


def test_the_sdks_wheel_has_the_same_sources_and_shares_no_file(in_wheel, tmp_path):
    own = files_of_wheel(ROOT / "sdk", tmp_path)
    shared = {name for name in in_wheel if name.startswith(("fleetward_sdk/", "fleetward_core/"))}
    loaders = {"fleetward_sdk.py", "_fleetward_sdk.pth"}
    assert own == {f"_fleetward_sdk/{name}" for name in shared} | loaders
    assert not own & in_wheel


def test_the_sdks_sdist_builds_the_same_wheel(tmp_path):
    [sdist] = SdistBuilder(str(ROOT / "sdk")).build(directory=str(tmp_path))
    with tarfile.open(sdist) as archive:
        archive.extractall(tmp_path / "unpacked", filter="data")
    [unpacked] = (tmp_path / "unpacked").iterdir()
    assert files_of_wheel(unpacked, tmp_path) == files_of_wheel(ROOT / "sdk", tmp_path)


def test_the_wheel_holds_the_packages_files_and_nothing_else(in_wheel):
    assert in_wheel == {
        str(file.relative_to(package.parent))
        for package in PACKAGES
        for file in package.rglob("*")
        if file.is_file() and "__pycache__" not in file.parts
    }


def test_every_package_that_defines_a_public_name_is_marked_as_typed(in_wheel):
    names = set(fleetward.__all__) - {"__version__"}
    packages = {getattr(fleetward, name).__module__.partition(".")[0] for name in names}
    assert {f"{package}/py.typed" for package in packages} <= in_wheel
