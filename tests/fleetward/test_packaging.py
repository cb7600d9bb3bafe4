"""The wheel holds every package, with its data files and its type information."""

import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

import fleetward

ROOT = Path(__file__).parents[2]
PACKAGES = [ROOT / "fleetward", *ROOT.glob("*/fleetward_*/")]


@pytest.fixture(scope="module")
def in_wheel(tmp_path_factory):
    [wheel] = WheelBuilder(str(ROOT)).build(
        directory=str(tmp_path_factory.mktemp("dist")), versions=["standard"]
    )
    with zipfile.ZipFile(wheel) as archive:
        return {name for name in archive.namelist() if ".dist-info/" not in name}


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
