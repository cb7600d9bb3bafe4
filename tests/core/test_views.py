"""The view types, and how they are read from JSON."""

import json
from dataclasses import asdict, fields

import pytest

from fleetward_core.errors import FleetwardError
from fleetward_core.incidents import Decision
from fleetward_core.views import parse
from fleetward_core.views.incident import DecisionDetail
from fleetward_core.views.kpis import Kpi, KpisView
from fleetward_core.views.models import HoldoutCounts, ModelRow

MODEL = {"name": "m", "in_use": True, "problem": None}


def test_rows_in_lists_and_mappings_come_back_typed():
    kpi = Kpi("mttd", "MTTD", None, "seconds", 120, True, 0, "0 detected")
    view = KpisView(kpis=[kpi], trend=[], by_kind={"loop": [kpi]}, by_instance={})
    assert parse(KpisView, json.loads(json.dumps(asdict(view)))) == view


def test_an_optional_row_may_be_given_null_or_absent():
    counts = {"caught": 1, "bad": 2, "flagged": 3, "healthy": 4}
    rows = parse(list[ModelRow], [MODEL | {"held_out": counts}, MODEL | {"held_out": None}, MODEL])
    assert [row.held_out for row in rows] == [HoldoutCounts(**counts), None, None]


def test_keys_from_a_newer_daemon_are_ignored():
    assert parse(ModelRow, MODEL | {"added_later": 1}) == ModelRow(**MODEL)


def test_a_missing_key_is_named():
    with pytest.raises(FleetwardError, match=r"'in_use'.*restart"):
        parse(ModelRow, {"name": "m", "problem": None})


def test_the_api_shows_every_field_of_a_decision():
    shown = {field.name for field in fields(DecisionDetail)}
    assert shown == {field.name for field in fields(Decision)} - {"incident_id"}
