"""`hooks install` and `hooks uninstall`, on settings files as people keep them."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from fleetward.installing.json_edits import loads
from fleetward_collector.clients import CLIENTS

COMMENTED = """// my settings
{
\t"url": "http://a/*b*/", /* stays */
\t"hooks": {
\t\t"enabled": true,
\t\t"AfterTool": [
\t\t\t{"matcher": "x", "hooks": [{"type": "command", "command": "lint"}]} // mine
\t\t] // the end, "of" it
\t},
\t"name": "Zoë" // last
}
"""
FILES = [
    "{}\n",
    '{"a":[1,2]}',
    '{\n  "a": 1\n}',
    COMMENTED,
    "\ufeff" + COMMENTED.replace("\n", "\r\n"),
]


@pytest.fixture
def file():
    (Path.home() / ".gemini").mkdir(parents=True)
    return Path.home() / ".gemini/settings.json"


def commands(file, event):
    groups = loads(file.read_text("utf-8-sig"))["hooks"][event]
    return [hook["command"] for group in groups for hook in group["hooks"]]


@pytest.mark.parametrize("text", FILES)
def test_installing_is_idempotent_and_uninstalling_restores_every_byte(cli, file, text):
    file.write_bytes(text.encode())
    status, shown, _ = cli("hooks", "install")
    assert (status, file.read_bytes()) == (0, text.encode())
    assert '"BeforeTool"' in shown and "--apply" in shown
    cli("hooks", "install", "--apply")
    installed = file.read_bytes()
    *theirs, ours = commands(file, "AfterTool")
    assert ours.endswith("fleetward hook") and theirs == ["lint"] * ("lint" in text)
    assert installed.count(b"\r\n") in (0, installed.count(b"\n"))
    assert cli("hooks", "install", "--apply")[1] == "Nothing to change.\n"
    cli("hooks", "uninstall", "--apply")
    assert file.read_bytes() == text.encode()


@pytest.mark.parametrize("own", ["fleetward hook", "'/my tools/fleetward' hook"])
@pytest.mark.parametrize("other", ["log; fleetward hook", "audit --then /bin/fleetward hook"])
def test_only_our_hooks_are_replaced_or_removed_wherever_they_stand(cli, file, own, other):
    ours, theirs = f'{{"command": "{own}"}}', f'{{"command": "{other}"}}'
    groups = f'{{"hooks": [{ours}]}}, {{"hooks": [{ours}, {theirs}]}}'
    file.write_text(f'{{"hooks": {{"AfterTool": [ // why\n{groups}]}}}}')
    cli("hooks", "install", "--apply")
    assert [sys.executable in each for each in commands(file, "AfterTool")] == [False, True]
    cli("hooks", "uninstall", "--apply")
    assert commands(file, "AfterTool") == [other] and "// why" in file.read_text()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{\n"a": 1,\n"b" 2}', "settings.json:3 is not valid JSON"),
        (b"[]", "must hold a JSON object"),
        (b'{"hooks": []}', "`hooks` must be an object"),
        (b'{"hooks": {"AfterTool": 1}}', "`hooks.AfterTool` must be a list"),
        ("{}".encode("utf-16"), "is not UTF-8"),
    ],
)
def test_a_broken_file_is_named_and_left_and_the_others_are_done(cli, file, content, cause):
    file.write_bytes(content)
    (Path.home() / ".codex").mkdir()
    status, _, errors = cli("hooks", "install", "--apply")
    assert (status, file.read_bytes()) == (1, content) and cause in errors[0]
    assert commands(Path.home() / ".codex/hooks.json", "Stop")
    assert not (Path.home() / ".claude").exists()


def test_a_link_and_its_files_permissions_stay_and_no_key_is_shown(cli, file, tmp_path):
    kept, key = tmp_path / "dotfile.json", "sk-ant-api03-" + 8 * "Ab3dE"
    kept.write_text(json.dumps({"apiKey": key}))
    kept.chmod(0o600)
    file.symlink_to(kept)
    assert key not in cli("hooks", "install", "--apply")[1]
    assert file.is_symlink() and kept.stat().st_mode & 0o777 == 0o600
    assert json.loads(kept.read_text()).keys() == {"apiKey", "hooks"}


def test_with_no_client_or_a_wrong_one_it_names_those_that_it_knows(cli):
    for arguments in ([], ["vim"]):
        status, _, errors = cli("hooks", "install", *arguments)
        assert status == 1 and "claude, codex, gemini" in errors[0]


def test_the_installed_events_can_do_all_that_their_client_can():
    for client in CLIENTS:
        if client.hook_settings:
            for events in client.hook_reader.operations.values():
                assert set(events) & set(client.hook_settings.events)


@pytest.mark.integration
def test_an_installed_hook_is_silent_with_no_daemon_and_once_its_python_is_gone(cli, file):
    cli("hooks", "install", "--apply")
    [command] = commands(file, "BeforeTool")
    for each in (command, command.replace(sys.executable, "/gone/python")):
        result = subprocess.run(each, shell=True, input=b"{}", capture_output=True)
        assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")
