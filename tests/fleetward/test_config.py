import re
from pathlib import Path
from typing import get_args

import pytest

from fleetward.config import load_settings, setting_names
from fleetward.config_text import commented_default, own_fields
from fleetward_core.errors import FleetwardError
from fleetward_core.settings import Section, Settings


def saved(home, text, encoding="utf-8"):
    home.create()
    home.config.write_bytes(text.encode(encoding))
    return home


def test_flags_come_before_variables_and_variables_before_the_file(home, monkeypatch):
    saved(home, 'mode = "observe"\nport = 1\ntick_s = 1\n[detect]\nstuck_s = 11\nidle_s = 7\n')
    monkeypatch.setenv("FLEETWARD_PORT", "2")
    monkeypatch.setenv("FLEETWARD_MODE", "approve")
    monkeypatch.setenv("FLEETWARD_DETECT__STUCK_S", "22")
    monkeypatch.setenv("FLEETWARD_IGNORE", "mine:*, scratch")
    settings = load_settings(home, mode="auto", port=None)
    assert (settings.mode, settings.port, settings.tick_s) == ("auto", 2, 1)
    assert (settings.detect.stuck_s, settings.detect.idle_s) == (22, 7)
    assert settings.ignore == ("mine:*", "scratch")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_from_any_editor_is_read(home, encoding):
    assert load_settings(saved(home, '# café\r\nmode = "auto"\r\n', encoding)).mode == "auto"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[detect]\nstuk_s = 1", r"unknown setting detect.stuk_s .* did you mean detect.stuck_s\?"),
        ('mode = "yolo"', "mode .* is 'yolo', but should be 'observe', 'approve' or 'auto'"),
        ("[detect]\nstuck_s = -1", "detect.stuck_s .* is -1, but should be greater than 0"),
        ("[detect]\nstuck_s = 9000", r"in \[detect\], stuck_s must not be more than ceiling_s"),
        ("port = 8501", "port and dashboard_port must differ"),
        ("mode = auto", "is not valid TOML: .*line 1"),
    ],
)
def test_a_bad_setting_is_refused_by_name(home, text, message):
    with pytest.raises(FleetwardError, match=message):
        load_settings(saved(home, text))


def test_a_misspelt_variable_is_refused_by_name(home, monkeypatch):
    monkeypatch.setenv("FLEETWARD_MOOD", "auto")
    with pytest.raises(FleetwardError, match=r"\(FLEETWARD_MOOD\): did you mean mode"):
        load_settings(home)


def test_a_config_file_that_is_named_must_exist(home, tmp_path):
    with pytest.raises(FleetwardError, match=r"cannot read .*gone\.toml"):
        load_settings(home, tmp_path / "gone.toml")


def sections_in(annotation):
    """Every section class that a type mentions, at any depth."""
    if isinstance(annotation, type) and issubclass(annotation, Section):
        yield annotation
        inner = [field.annotation for field in annotation.model_fields.values()]
    else:
        inner = get_args(annotation)
    for each in inner:
        yield from sections_in(each)


@pytest.mark.parametrize("section", list(sections_in(Settings)), ids=lambda each: each.__name__)
def test_every_section_and_setting_has_a_description(section):
    assert section.__doc__
    assert [name for name, field in own_fields(section).items() if not field.description] == []


def test_the_default_file_describes_the_keys_of_a_lists_entries(home):
    text = commented_default(home).replace("\n## ", " ")
    assert "`timeout_s` (default `600`): How long the command may run." in text


def test_the_reference_gives_every_setting_with_its_default(home, monkeypatch):
    monkeypatch.delenv("FLEETWARD_ACT__KEEP_AWAKE")
    page = (Path(__file__).parents[2] / "docs/reference.md").read_text("utf-8")
    tables = page.partition("\n## Settings\n")[2]
    listed = dict(re.findall(r"^\| `([\w.]+)` \| (?:`(.+?)`|none) \|", tables, re.M))
    assert sorted(listed) == sorted(setting_names())
    text = "\n".join(f"{name} = {value}" for name, value in listed.items() if value)
    assert load_settings(saved(home, text)) == Settings()
