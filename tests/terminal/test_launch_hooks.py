import json
import shlex
import sys

import pytest

from tests.support import wait_until
from tests.support.launch import launch


@pytest.mark.integration
def test_run_adds_hooks_beside_the_users_own_settings(tmux, home, tmp_path):
    program, seen = tmp_path / "claude", tmp_path / "arguments"
    program.write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" > {seen}\n')
    program.chmod(0o700)
    launch(tmux, home, 9, [str(program), "--settings", "mine.json"])
    ours, *theirs = wait_until(lambda: seen.exists() and seen.read_text().splitlines())
    assert theirs == ["--settings", "mine.json"]
    file = tmp_path / ours.removeprefix("--plugin-dir=") / "hooks/hooks.json"
    [hook] = json.loads(file.read_text())["hooks"]["PostToolBatch"][0]["hooks"]
    words = [f"FLEETWARD_HOME={home.path}", sys.executable, "-P", "-m", "fleetward", "hook"]
    assert shlex.split(hook["command"])[-7:] == [*words, "--pane-only"]
