"""The files of the shipped packages, for tests of the project's structure."""

from pathlib import Path

ROOT = Path(__file__).parents[2]


def source_files(*patterns):
    """The text of each file that matches, by its path from the project's root."""
    packages = [ROOT / "fleetward", *ROOT.glob("*/fleetward_*")]
    files = (file for package in packages for one in patterns for file in package.rglob(one))
    return {file.relative_to(ROOT).as_posix(): file.read_text("utf-8") for file in files}
