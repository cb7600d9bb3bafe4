"""The public interface of each release still works: it may grow, and may not change."""

import json

import pytest

from tests.compatibility.interface import breaks, describe
from tests.support import RELEASES

# The forest over content takes most of this rate, and the first release had no such forest.
ACCEPTED = {
    "b151e82": ["gone: settings.detect: false_alarm_rate defaults to 0.002"],
    "7cfbf15": [],
}
BEFORE = {"offers": ["f", "f: a"], "requires": {"f": ["a"]}, "enums": {"Mode": ["off", "on"]}}


@pytest.mark.integration
def test_nothing_public_has_gone_or_changed():
    current = describe()
    found = {
        release.name: breaks(json.loads((release / "interface.json").read_text("utf-8")), current)
        for release in RELEASES
    }
    assert found == ACCEPTED


@pytest.mark.parametrize(
    ("change", "found"),
    [
        ({"offers": ["f", "f: a", "g"], "requires": {"g": ["b"]}}, []),
        ({"enums": {"Renamed": ["auto", "off", "on"]}}, []),
        ({"offers": ["f"]}, ["gone: f: a"]),
        ({"requires": {"f": ["a", "b"]}}, ["newly required: f: b"]),
        ({"enums": {"Mode": ["on"], "Other": ["off", "on"]}}, ["gone: a value of the enum Mode"]),
    ],
)
def test_additions_pass_and_removals_and_new_requirements_do_not(change, found):
    assert breaks(BEFORE, BEFORE | change) == found
